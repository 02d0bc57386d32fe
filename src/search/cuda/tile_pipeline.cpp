// All kernels run on the workspace's stream, so tiles share their scratch memory. Each tile in
// flight has a TransferSlot, whose stream copies its queries and hits. A single tile has nothing to
// overlap with, so its kernels access pinned host memory directly, which has lower latency.

#include "search/cuda/tile_pipeline.h"

#include <algorithm>
#include <bit>

#include "core/parallel.h"
#include "search/float_mode.h"
#include "search/inner_product.h"

namespace gnomon::search::gpu {
namespace {

/// For smaller tiles, the host cannot launch kernels as fast as they run.
constexpr size_t kMinTileQueryCount = 512;
constexpr size_t kMaxTileQueryCount = 4096;
/// The size of a tile's queries and hits, and of all tiles in flight.
constexpr size_t kTargetTileBytes = size_t{4} << 20;
constexpr size_t kMaxTileBytes = size_t{64} << 20;
constexpr size_t kMaxInFlightBytes = 2 * kMaxTileBytes;
constexpr size_t kMaxSlotCount = 8;
/// Host threads copy and sort in tasks of about this many bytes.
constexpr size_t kHostTaskBytes = size_t{128} << 10;
/// More threads do not copy faster.
constexpr size_t kMaxHostThreadCount = 8;

size_t choose_tile_size(size_t query_count, const TileShape& shape, size_t bytes_per_query) {
  const size_t limit =
      std::min({shape.max_query_count, kMaxTileQueryCount, kMaxTileBytes / bytes_per_query,
                std::max(kMinTileQueryCount, std::bit_floor(kTargetTileBytes / bytes_per_query))});
  if (query_count <= limit) return query_count;
  if (limit < kGroupQueryCount) return std::max<size_t>(limit, 1);
  const size_t tile_count = ceil_div(query_count, limit / kGroupQueryCount * kGroupQueryCount);
  return round_up(ceil_div(query_count, tile_count), kGroupQueryCount);
}

class TilePipeline {
 public:
  TilePipeline(const SearchRequest& request, const WorkspaceGuard& workspace,
               const TileShape& shape)
      : request_(request),
        workspace_(workspace),
        shape_(shape),
        hits_per_query_(shape.partition_count * shape.k),
        thread_count_(std::min(request.thread_count, kMaxHostThreadCount)) {}

  void run(QueryIndices query_indices, EnqueueTile enqueue, CollectQuery collect) {
    const size_t bytes_per_query =
        request_.dimension * sizeof(float) + hits_per_query_ * sizeof(Hit);
    const size_t tile_size = choose_tile_size(query_indices.size(), shape_, bytes_per_query);
    const size_t tile_count = ceil_div(query_indices.size(), tile_size);
    const size_t slot_count = std::clamp<size_t>(kMaxInFlightBytes / (tile_size * bytes_per_query),
                                                 1, std::min(kMaxSlotCount, tile_count));
    is_zero_copy_ = slot_count == 1;
    auto& slots = workspace_->transfer_slots;
    while (slots.size() < slot_count) slots.emplace_back();
    const auto get_tile = [&](size_t tile_index) {
      const QueryIndices remaining = query_indices.subspan(tile_index * tile_size);
      return remaining.first(std::min(tile_size, remaining.size()));
    };
    for (size_t finished_count = 0, started_count = 0; finished_count < tile_count;
         ++finished_count) {
      request_.results.poll_callbacks(true);
      for (; started_count < std::min(tile_count, finished_count + slot_count); ++started_count)
        start_tile(get_tile(started_count), slots[started_count % slot_count], enqueue);
      request_.results.allocate_hits(thread_count_);  // Overlaps with the kernels.
      finish_tile(get_tile(finished_count), slots[finished_count % slot_count], collect);
    }
  }

 private:
  void for_each_query(size_t query_count, size_t bytes_per_query,
                      FunctionRef<void(size_t)> action) const {
    const size_t queries_per_task = ceil_div(kHostTaskBytes, bytes_per_query + 1);
    parallel_for_blocks(query_count, queries_per_task, thread_count_,
                        [&](IndexRange block, size_t /*worker*/) {
                          const FloatModeGuard float_mode;
                          for (size_t i = block.begin; i < block.end; ++i) action(i);
                        });
  }

  /// Sets `params.input` and `params.input_rows`.
  void stage_queries(QueryIndices tile, TransferSlot& slot, PreprocessParams& params) const {
    const VectorBatch& queries = request_.queries;
    if (queries.device_view) {
      params.input = *queries.device_view;
      params.input_rows = slot.host_indices.reserve(tile.size());
      std::ranges::copy(tile, slot.host_indices.data());
      return;
    }
    const size_t dimension = request_.dimension;
    float* staging = slot.host_queries.reserve(tile.size() * dimension);
    for_each_query(tile.size(), dimension * sizeof(float), [&](size_t i) {
      std::copy_n(queries.values + tile[i] * dimension, dimension, staging + i * dimension);
    });
    params.input = {staging, tile.size(), dimension};
    if (is_zero_copy_) return;
    params.input.data = slot.stream.upload({staging, tile.size() * dimension}, slot.device_queries);
    slot.event.order_streams(slot.stream, workspace_->stream);
  }

  void start_tile(QueryIndices tile, TransferSlot& slot, EnqueueTile enqueue) const {
    PreprocessParams params{};
    params.output = {
        workspace_->vectors.reserve(tile.size() * PaddedRows::get_stride(request_.dimension)),
        static_cast<uint32_t>(tile.size()), static_cast<int>(request_.dimension)};
    params.should_normalize = request_.metric == Metric::kCosine && !request_.queries.owner;
    params.states = workspace_->states.reserve(tile.size());
    *(params.non_finite_row = slot.non_finite_row.data()) = kInvalidRow;
    stage_queries(tile, slot, params);
    preprocess_vectors(params, workspace_->stream);

    const size_t hit_count = tile.size() * hits_per_query_;
    Hit* host_hits = slot.host_hits.reserve(hit_count);
    SelectionParams selection{};
    selection.metric = request_.metric;
    selection.queries = params.output;
    selection.states = params.states;
    selection.partition_count = shape_.partition_count;
    selection.k = shape_.k;
    selection.hits = is_zero_copy_ ? host_hits : slot.device_hits.reserve(hit_count);
    selection.results = slot.results.reserve(tile.size() * shape_.partition_count);
    enqueue(selection);
    if (is_zero_copy_) return;
    slot.event.order_streams(workspace_->stream, slot.stream);
    slot.stream.copy(selection.hits, hit_count, host_hits);
  }

  void finish_tile(QueryIndices tile, const TransferSlot& slot, CollectQuery collect) const {
    (is_zero_copy_ ? workspace_->stream : slot.stream).synchronize();
    if (const uint32_t row = *slot.non_finite_row.data(); row != kInvalidRow)
      throw_non_finite("query", request_.queries.device_view ? row : tile[row]);
    for_each_query(tile.size(), hits_per_query_ * sizeof(Hit), [&](size_t i) {
      collect(tile[i], slot.host_hits.data() + i * hits_per_query_,
              slot.results.data() + i * shape_.partition_count);
    });
  }

  const SearchRequest& request_;
  const WorkspaceGuard& workspace_;
  TileShape shape_;
  size_t hits_per_query_;
  size_t thread_count_;
  bool is_zero_copy_ = true;
};

}  // namespace

void run_tile_pipeline(const SearchRequest& request, const WorkspaceGuard& workspace,
                       QueryIndices query_indices, const TileShape& shape, EnqueueTile enqueue,
                       CollectQuery collect) {
  TilePipeline(request, workspace, shape).run(query_indices, enqueue, collect);
}

}  // namespace gnomon::search::gpu
