// A query first runs with an estimated threshold. If its candidates overflow their list, it is
// retried with a list of the measured size. If the threshold is too high, it is retried with a
// larger oversampling factor. The last resort is brute force, which always succeeds.

#include "search/cuda/search.h"

#include <algorithm>
#include <numeric>

#include "search/cuda/cost_model.h"
#include "search/cuda/device_segment.h"
#include "search/cuda/sampling_plan.h"
#include "search/cuda/tile_pipeline.h"
#include "search/top_k.h"

namespace gnomon::search::gpu {
namespace {

constexpr size_t kMaxTileCandidateCount = size_t{48} << 20;
constexpr size_t kMaxCandidateCapacity = size_t{1} << 20;
/// A list has this many times the capacity that CostModel expects it to need.
constexpr size_t kCandidateCapacityFactor = 6;
/// With f16 codes, this many rows are expected as candidates for each that reaches the threshold.
constexpr size_t kFloat16CandidateFactor = 2;
/// The lists of a small batch are enlarged to this total, which avoids retries on clustered data.
constexpr size_t kMinTotalCandidateCapacity = size_t{4} << 20;

constexpr size_t kRetryOversamplingFactor = 16;
/// If the expected candidates of all queries have fewer values, scoring them all is faster than
/// pruning them first.
constexpr size_t kMinPruningValueCount = size_t{4} << 20;

const DeviceSegment& get_device_segment(const SegmentView& view) {
  return static_cast<const DeviceSegment&>(*view.segment);
}

/// Other queries, or f16 codes, have slightly different candidate counts.
size_t add_capacity_margin(size_t candidate_count) {
  return candidate_count + candidate_count / 16;
}

/// The parameters of one quantized scan for a set of queries.
struct ScanPass {
  SamplingPlan plan;
  /// Per query.
  size_t candidate_capacity;
  /// The expected number of candidates per query that pruning keeps.
  size_t retained_count;
  bool should_prune;
};

class DeviceSearch {
 public:
  DeviceSearch(Context& context, const SearchRequest& request)
      : context_(context),
        properties_(context.properties),
        request_(request),
        views_(request.views),
        results_(request.results),
        min_threshold_(compute_tie_threshold(results_.min_score)),
        eligible_row_count_(count_rows(views_)),
        float16_codes_(views_.size()),
        workspace_(context) {}

  void run() {
    std::vector<size_t> queries(request_.queries.row_count);
    if (queries.empty()) return;
    std::iota(queries.begin(), queries.end(), 0);
    if (request_.queries.device_view) workspace_->stream.wait_for_default_stream();
    upload_row_masks();
    if (!views_.empty()) {
      const CostModel cost_model(views_, properties_);
      outcomes_.resize(queries.size(), {0, 0, QueryStatus::kThresholdTooHigh});
      for (const size_t oversampling_factor : {size_t{1}, kRetryOversamplingFactor})
        search_quantized(cost_model, oversampling_factor);
      std::erase_if(queries,
                    [&](size_t query) { return outcomes_[query].status == QueryStatus::kSuccess; });
    }
    if (!queries.empty()) search_brute_force(queries);
  }

 private:
  void upload_row_masks() {
    auto& masks = workspace_->row_masks;
    if (masks.size() < views_.size()) masks.resize(views_.size());
    for (size_t i = 0; i < views_.size(); ++i) {
      if (!views_[i].row_mask || views_[i].row_mask == masks[i].source) continue;
      masks[i].source = nullptr;
      workspace_->stream.upload<uint64_t>(views_[i].row_mask->words, masks[i].words);
      masks[i].source = views_[i].row_mask;
    }
  }
  const uint64_t* get_row_mask(size_t view_index) const {
    return views_[view_index].row_mask ? workspace_->row_masks[view_index].words.data() : nullptr;
  }

  std::vector<size_t> list_queries(QueryStatus status) const {
    std::vector<size_t> queries;
    for (size_t query = 0; query < outcomes_.size(); ++query) {
      if (outcomes_[query].status == status) queries.push_back(query);
    }
    return queries;
  }

  /// Searches the queries whose status is kThresholdTooHigh, and updates `outcomes_`.
  void search_quantized(const CostModel& cost_model, size_t oversampling_factor) {
    std::vector<size_t> queries = list_queries(QueryStatus::kThresholdTooHigh);
    if (queries.empty() || cost_model.is_brute_force_faster(queries.size())) return;
    const auto plan = SamplingPlan::create(views_, results_.k, oversampling_factor);
    if (!plan) return;
    const CandidateStatistics previous = context_.excess_candidates;
    const size_t int8_retained_count = cost_model.estimate_candidate_count(results_.k);
    const bool has_float16_codes = try_select_float16_codes(
        cost_model, queries.size(), std::max<size_t>(int8_retained_count, previous.mean_count));
    const size_t candidate_count =
        has_float16_codes ? kFloat16CandidateFactor * plan->rows_above_threshold
                          : cost_model.estimate_candidate_count(plan->rows_above_threshold);
    const size_t retained_count =
        std::max<size_t>(has_float16_codes ? results_.k : int8_retained_count, previous.mean_count);
    // Pruning uses speculative lower bounds, which may be why the threshold was too high.
    const bool allows_pruning = oversampling_factor == 1;
    const size_t estimated_capacity = kCandidateCapacityFactor * candidate_count + 1024;
    // A few outliers are retried, since their capacity would shrink every tile.
    const size_t capacity =
        std::max({estimated_capacity, kMinTotalCandidateCapacity / queries.size(),
                  add_capacity_margin(std::min(previous.max_count, 2 * previous.mean_count))});
    run_scan_pass(
        queries,
        {*plan, std::min({capacity, eligible_row_count_, kMaxCandidateCapacity}), retained_count,
         allows_pruning &&
             queries.size() * candidate_count * request_.dimension >= kMinPruningValueCount});
    // The other queries are faster by brute force.
    std::erase_if(queries, [&](size_t query) {
      return outcomes_[query].candidate_count >
             std::min(eligible_row_count_ / 2, kMaxCandidateCapacity);
    });
    if (oversampling_factor == 1) {
      const CandidateStatistics statistics = compute_statistics(queries);
      context_.excess_candidates =
          statistics.mean_count > estimated_capacity / 2 ? statistics : CandidateStatistics{};
    }
    std::erase_if(queries,
                  [&](size_t query) { return outcomes_[query].status != QueryStatus::kOverflow; });
    if (queries.empty()) return;
    const auto [mean_count, max_count] = compute_statistics(queries);
    try_select_float16_codes(cost_model, queries.size(), mean_count);
    run_scan_pass(queries, {*plan, add_capacity_margin(max_count), mean_count, allows_pruning});
  }

  CandidateStatistics compute_statistics(QueryIndices queries) const {
    size_t total_count = 0;
    uint32_t max_count = 0;
    for (const size_t query : queries) {
      total_count += outcomes_[query].candidate_count;
      max_count = std::max(max_count, outcomes_[query].candidate_count);
    }
    return {static_cast<uint32_t>(total_count / std::max<size_t>(queries.size(), 1)), max_count};
  }

  /// Sets `float16_codes_` if they are faster than int8 codes that leave `retained_count`
  /// candidates per query. Returns whether every view has them.
  bool try_select_float16_codes(const CostModel& cost_model, size_t query_count,
                                size_t retained_count) {
    if (!cost_model.is_float16_faster(query_count,
                                      retained_count - std::min(retained_count, results_.k)))
      return false;
    for (size_t i = 0; i < views_.size(); ++i)
      float16_codes_[i] = get_device_segment(views_[i]).try_get_float16_codes(workspace_->stream);
    return std::ranges::count(float16_codes_, nullptr) == 0;
  }

  void run_scan_pass(QueryIndices queries, const ScanPass& pass) {
    const size_t list_size = pass.candidate_capacity * (pass.should_prune ? 2 : 1);
    run_tile_pipeline(
        request_, workspace_, queries, {kMaxTileCandidateCount / list_size, 1, results_.k},
        [&](SelectionParams selection) {
          const uint32_t query_count = selection.queries.row_count;
          selection.candidates = {workspace_->candidates.reserve(query_count * list_size),
                                  static_cast<uint32_t>(pass.candidate_capacity)};
          selection.expected_candidate_count = pass.retained_count;
          selection.min_threshold = min_threshold_;
          enqueue_scans(pass.plan, selection.queries, selection.candidates);
          if (pass.should_prune) {
            Candidate* output =
                selection.candidates.entries + query_count * pass.candidate_capacity;
            prune_candidates(selection.candidates, output, results_.k, workspace_->states.data(),
                             query_count, workspace_->stream);
            selection.candidates.entries = output;
          }
          select_top_k(selection, properties_, workspace_->stream);
        },
        [&](size_t query, Hit* hits, const SelectionResult* result) {
          outcomes_[query] = *result;
          if (result->status == QueryStatus::kSuccess)
            results_.set_hits(query, {hits, result->hit_count});
        });
  }

  /// Estimates each query's threshold from a sample of every view, and then lists its candidates.
  void enqueue_scans(const SamplingPlan& plan, PaddedRows queries, CandidateLists candidates) {
    const cuda::Stream& stream = workspace_->stream;
    const size_t query_count = queries.row_count;
    const size_t code_bytes = round_up(query_count, kGroupQueryCount) *
                              get_code_bytes(request_.dimension, CodeType::kFloat16);
    int8_t* codes = workspace_->query_codes.reserve(views_.size() * code_bytes);
    QuantizedQuery* quantized_queries =
        workspace_->quantized_queries.reserve(views_.size() * query_count);
    float* samples = workspace_->samples.reserve(query_count * plan.sample_count);
    const auto make_full_scan_params = [&](size_t view_index) {
      const QuantizedVectorsView& vectors =
          get_device_segment(views_[view_index]).get_quantized_vectors();
      return ScanParams{.vectors = vectors,
                        .row_mask = get_row_mask(view_index),
                        .queries = queries,
                        .query_codes = codes + view_index * code_bytes,
                        .quantized_queries = quantized_queries + view_index * query_count,
                        .states = workspace_->states.data(),
                        .first_block = 0,
                        .block_stride = 1,
                        .block_count = vectors.block_count,
                        .samples = nullptr,
                        .sample_stride = plan.sample_count,
                        .rows_per_sample = plan.rows_per_sample,
                        .candidates = candidates};
    };
    for (size_t view_index = 0, sample_offset = 0; view_index < views_.size(); ++view_index) {
      ScanParams params = make_full_scan_params(view_index);
      quantize_queries(params, stream);
      params.first_block = plan.block_stride / 2;
      params.block_stride = plan.block_stride;
      params.block_count = plan.sampled_block_counts[view_index];
      params.samples = samples + sample_offset;
      scan_segment(params, properties_, stream);
      sample_offset += size_t{params.block_count} * (kBlockRowCount / plan.rows_per_sample);
    }
    estimate_thresholds(samples, plan.sample_count, plan.rank, min_threshold_,
                        workspace_->states.data(), query_count, stream);
    for (size_t view_index = 0; view_index < views_.size(); ++view_index) {
      ScanParams params = make_full_scan_params(view_index);
      if (float16_codes_[view_index]) {
        params.vectors = float16_codes_[view_index]->vectors;
        quantize_queries(params, stream);
      }
      scan_segment(params, properties_, stream);
    }
  }

  void search_brute_force(QueryIndices queries) {
    const size_t row_count = eligible_row_count_;
    const float** row_pointers = workspace_->row_pointers.reserve(row_count);
    uint32_t* pointer_count = workspace_->indices.reserve(1);
    cuda::check_status(cudaMemsetAsync(pointer_count, 0, sizeof *pointer_count, workspace_->stream),
                       "clear a counter");
    for (size_t view_index = 0; view_index < views_.size(); ++view_index) {
      collect_row_pointers(get_device_segment(views_[view_index]).get_quantized_vectors().rows,
                           get_row_mask(view_index), row_pointers, pointer_count,
                           workspace_->stream);
    }
    // If results_.k > kMaxSelectionK, each partition has at most k rows and outputs all of them.
    const size_t k = std::min<size_t>(results_.k, kMaxSelectionK);
    const size_t max_tile_size = std::max<size_t>(kMaxTileCandidateCount / (row_count + 1), 1);
    const size_t partition_count =
        results_.k > k ? ceil_div(row_count, k)
                       : std::clamp<size_t>(row_count / (4 * kMaxSelectionK), 1,
                                            ceil_div(size_t{4} * properties_.multiprocessor_count,
                                                     std::min(queries.size(), max_tile_size)));
    run_tile_pipeline(
        request_, workspace_, queries, {max_tile_size, partition_count, k},
        [&](SelectionParams selection) {
          selection.candidates = {
              workspace_->candidates.reserve(selection.queries.row_count * row_count),
              static_cast<uint32_t>(row_count)};
          selection.brute_force_rows = row_pointers;
          selection.expected_candidate_count = row_count;
          selection.min_threshold = min_threshold_;
          if (k > 0) select_top_k(selection, properties_, workspace_->stream);
        },
        [&](size_t query, Hit* hits, const SelectionResult* results) {
          if (k == 0) return;
          Hit* end = hits + results[0].hit_count;
          for (size_t partition = 1; partition < partition_count; ++partition)
            end = std::move(hits + partition * k,
                            hits + partition * k + results[partition].hit_count, end);
          results_.set_hits(query, partition_count == 1 ? std::span(hits, end)
                                                        : sort_top_k({hits, end}, results_.k));
        });
  }

  Context& context_;
  const cuda::DeviceProperties& properties_;
  const SearchRequest& request_;
  const SegmentViews& views_;
  ResultHandler& results_;
  double min_threshold_;
  size_t eligible_row_count_;
  /// Indexed by query: the result of its latest scan.
  std::vector<SelectionResult> outcomes_;
  /// Indexed by view. Null selects the int8 codes.
  std::vector<std::shared_ptr<const Float16Codes>> float16_codes_;
  WorkspaceGuard workspace_;
};

}  // namespace

void search(Context& context, const SearchRequest& request) {
  DeviceSearch(context, request).run();
}

}  // namespace gnomon::search::gpu
