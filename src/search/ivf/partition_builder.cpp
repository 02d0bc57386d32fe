#include "search/ivf/partition_builder.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <unordered_set>

#include "core/cancellation.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/ivf/calibration.h"
#include "search/ivf/graph_builder.h"
#include "search/ivf/graph_calibration.h"
#include "search/ivf/query_tile.h"
#include "search/kmeans/assignment.h"
#include "search/kmeans/training.h"

namespace gnomon::search::ivf {
namespace {

constexpr size_t kTrainingRowsPerList = 64;
constexpr size_t kTrainingIterations = 5;
/// Scanning all codes of a smaller partition takes less time than a query's fixed costs.
constexpr size_t kMinCalibratedRowCount = 8192;
constexpr size_t kCalibrationQueryCount = 768;

/// A centroid's score costs as much as the scan of several rows, and shorter lists are mostly
/// padding.
size_t choose_list_count(size_t row_count) {
  return std::max<size_t>(1, std::min<size_t>(1.75 * std::sqrt(row_count), row_count / 224));
}

class PartitionBuilder {
 public:
  PartitionBuilder(std::span<const SegmentView> views, size_t thread_count, Partition& partition)
      : views_(views), thread_count_(thread_count), partition_(partition) {
    rows_.reserve(partition.parameters.row_count);
    for (size_t i = 0; i < views.size(); ++i) {
      if (views[i].row_count == 0) continue;
      for (const uint32_t row : views[i].list_rows())
        rows_.push_back(i * HostSegment::kMaxRowCount + row);
    }
  }

  /// Returns false if the rows are better searched exactly.
  bool build(GraphPolicy graph_policy) {
    const size_t list_count = choose_list_count(rows_.size());
    const Matrix sample = sample_rows(kTrainingRowsPerList * list_count);
    const Matrix centroids =
        train_centroids(sample, partition_.standardization, list_count,
                        {.iterations = kTrainingIterations, .threads = thread_count_});
    if (!fill_lists(centroids, LabelGroups(assign_rows(centroids), list_count))) return false;
    if (graph_policy == GraphPolicy::kAlways ||
        (graph_policy == GraphPolicy::kIfFaster && should_build_graph(partition_)))
      attach_graph(build_graph(partition_, views_, thread_count_));
    return true;
  }

  /// See `refit_partition`. Returns false as `build` does.
  bool refit(const Partition& source) {
    if (source.get_list_count() == 0) return false;
    sample_rows(kTrainingRowsPerList * source.get_list_count());
    // `rows_` is sorted. Empty lists get no label.
    std::vector<uint32_t> labels(rows_.size());
    uint32_t list_count = 0;
    for (size_t list = 0; list < source.get_list_count(); ++list) {
      const auto [begin_slot, end_slot] = source.get_list_slots(list);
      bool is_empty = true;
      for (size_t slot = begin_slot; slot < end_slot; ++slot) {
        const auto found = std::ranges::lower_bound(rows_, source.rows[slot]);
        if (found == rows_.end() || *found != source.rows[slot]) continue;
        labels[found - rows_.begin()] = list_count;
        is_empty = false;
      }
      list_count += is_empty ? 0 : 1;
    }
    const LabelGroups lists(labels, list_count);
    if (!fill_lists(compute_means(lists), lists)) return false;
    if (source.graph) attach_graph(copy_subgraph(source, partition_, views_));
    return true;
  }

 private:
  const HostSegment& get_segment(RowReference row) const {
    return static_cast<const HostSegment&>(*views_[get_segment_index(row)].segment);
  }

  void copy_row(std::span<const RowReference> rows, size_t index, float* output) const {
    const RowReference next_row = rows[std::min(index + 2, rows.size() - 1)];
    get_segment(next_row).prefetch_row(get_segment_row(next_row), partition_.dimension);
    const uint32_t row = get_segment_row(rows[index]);
    get_segment(rows[index]).gather_rows({&row, 1}, output);
  }

  Matrix gather_rows(std::span<const RowReference> rows) const {
    Matrix vectors(rows.size(), partition_.dimension);
    for (size_t i = 0; i < rows.size(); ++i) copy_row(rows, i, vectors.row(i).data());
    return vectors;
  }

  /// Chooses the calibration queries, and returns up to `count` other rows, from which it estimates
  /// the standardization.
  Matrix sample_rows(size_t count) {
    const size_t query_count = rows_.size() >= kMinCalibratedRowCount ? kCalibrationQueryCount : 0;
    std::mt19937_64 generator(0);
    std::vector<RowReference> sample;
    for (const size_t i :
         sample_indices(rows_.size(), std::min(rows_.size(), query_count + count), generator))
      (query_rows_.size() < query_count ? query_rows_ : sample).push_back(rows_[i]);
    Matrix vectors = gather_rows(sample);
    partition_.standardization = Standardization::estimate(vectors);
    for (size_t i = 0; i < vectors.rows(); ++i) {
      partition_.parameters.mean_squared_norm +=
          compute_inner_product(vectors.row(i).data(), vectors.row(i).data(), vectors.columns()) /
          static_cast<double>(vectors.rows());
    }
    return vectors;
  }

  /// Returns each list's mean without the calibration queries, unless it has no other rows.
  Matrix compute_means(const LabelGroups& lists) const {
    const std::unordered_set<RowReference> query_rows(query_rows_.begin(), query_rows_.end());
    Matrix means(lists.offsets.size() - 1, partition_.dimension);
    parallel_for(means.rows(), thread_count_, [&](size_t list, size_t /*worker*/) {
      check_cancellation();
      const FloatModeGuard float_mode;
      std::vector<RowReference> members;
      for (const uint32_t i : lists.get_group(list)) {
        if (!query_rows.contains(rows_[i])) members.push_back(rows_[i]);
      }
      if (members.empty()) members.push_back(rows_[lists.get_group(list)[0]]);
      std::vector<double> sums(partition_.dimension);
      const std::span mean = means.row(list);
      for (size_t i = 0; i < members.size(); ++i) {
        copy_row(members, i, mean.data());
        std::ranges::transform(sums, mean, sums.begin(), std::plus());
      }
      std::ranges::transform(sums, mean.begin(), [&](double sum) {
        return static_cast<float>(sum / static_cast<double>(members.size()));
      });
    });
    return means;
  }

  /// Encodes and calibrates the lists. `centroids` are not standardized.
  bool fill_lists(MatrixView centroids, const LabelGroups& lists) {
    partition_.centroids = standardize_rows(centroids, partition_.standardization);
    partition_.scorer.emplace(partition_.centroids);
    if (!encode_lists(lists)) return false;
    if (query_rows_.empty()) return true;
    Matrix queries = gather_rows(query_rows_);
    for (size_t i = 0; i < queries.rows(); ++i) {
      if (!is_valid_query(partition_, queries.row(i)))
        std::ranges::copy(centroids.row(i % centroids.rows()), queries.row(i).begin());
    }
    const auto limits =
        calibrate_partition(partition_, views_, queries, query_rows_, thread_count_);
    if (limits) partition_.parameters.gap_limits = *limits;
    return limits.has_value();
  }

  /// Keeps `graph` if it can be calibrated.
  void attach_graph(Graph graph) {
    if (query_rows_.empty() || graph.get_edge_count() == 0) return;
    Graph& attached_graph = partition_.graph.emplace(std::move(graph));
    if (const auto table = calibrate_graph(partition_, views_, query_rows_, thread_count_)) {
      attached_graph.effort_table = *table;
      partition_.parameters.edge_count = attached_graph.get_edge_count();
    } else {
      partition_.graph.reset();
    }
  }

  std::vector<uint32_t> assign_rows(MatrixView centroids) const {
    constexpr size_t kRowsPerTask = 960;
    const CentroidAssigner assigner(centroids, partition_.standardization);
    std::vector<uint32_t> labels(rows_.size());
    std::vector<std::vector<float>> buffers(thread_count_);
    parallel_for_blocks(
        rows_.size(), kRowsPerTask, thread_count_, [&](IndexRange block, size_t worker) {
          std::vector<float>& vectors = buffers[worker];
          vectors.resize(block.size() * partition_.dimension);
          for (size_t i = 0; i < block.size(); ++i)
            copy_row(rows_, block.begin + i, &vectors[i * partition_.dimension]);
          assigner.assign_rows({vectors, partition_.dimension}, 1,
                               std::span(labels).subspan(block.begin, block.size()));
        });
    return labels;
  }

  bool encode_lists(const LabelGroups& lists) {
    const size_t list_count = partition_.centroids.rows();
    partition_.list_offsets = {0};
    for (size_t list = 0; list < list_count; ++list) {
      partition_.list_offsets.push_back(partition_.list_offsets.back() +
                                        ceil_div(lists.get_group(list).size(), kBlockRowCount));
    }
    partition_.allocate_lists(partition_.list_offsets.back());
    std::atomic<bool> is_in_range = true;
    parallel_for(list_count, thread_count_, [&](size_t list, size_t /*worker*/) {
      check_cancellation();
      const FloatModeGuard float_mode;
      if (!encode_list(list, lists.get_group(list))) is_in_range = false;
    });
    partition_.compute_list_scales();
    return is_in_range;
  }

  /// `members` are indices of `rows_`. Returns false if a row is too far from the others for float
  /// arithmetic.
  bool encode_list(size_t list, std::span<const uint32_t> members) {
    // Beyond this, the rounding of an outlier's offset would exceed its error margin.
    constexpr double kMaxMagnitude = 1e7;
    const CodeLayout& layout = partition_.layout;
    const size_t dimension = partition_.dimension;
    const size_t first_slot = partition_.list_offsets[list] * kBlockRowCount;
    const std::span rows(partition_.rows.data() + first_slot,
                         round_up(members.size(), kBlockRowCount));
    std::ranges::fill(rows, kUnusedSlot);
    std::ranges::transform(members, rows.begin(), [&](uint32_t i) { return rows_[i]; });
    const std::span<const float> centroid = partition_.centroids.row(list);
    std::vector<float> rotated_centroid(layout.padded_dimension);
    partition_.rotation.apply(centroid, rotated_centroid.data());
    const double squared_scale = std::pow(double{partition_.standardization.scale}, 2);

    std::vector<float> vector(dimension);
    std::vector<float> rotated(layout.padded_dimension);
    double offset_sum = 0;
    double squared_radius_sum = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t slot = first_slot + i;
      uint8_t* block = &partition_.blocks[slot / kBlockRowCount * layout.block_size];
      uint8_t* refinements = &partition_.refinements[slot * layout.group_count];
      if (i >= members.size()) {
        clear_lane(layout, slot % kBlockRowCount, block, refinements);
        continue;
      }
      copy_row(rows.first(members.size()), i, vector.data());
      const double row_bias =
          partition_.metric == Metric::kL2
              ? 0
              : (compute_inner_product(vector.data(), vector.data(), dimension) -
                 partition_.parameters.mean_squared_norm) *
                    squared_scale / 2;
      partition_.standardization.apply(vector.data(), vector.data());
      for (size_t j = 0; j < dimension; ++j) vector[j] -= centroid[j];
      const double squared_radius = compute_inner_product(vector.data(), vector.data(), dimension);
      if (!(squared_radius + std::abs(row_bias) < kMaxMagnitude)) return false;
      partition_.rotation.apply(vector, rotated.data());
      encode_residual(layout, rotated.data(), rotated_centroid.data(),
                      static_cast<float>(row_bias - squared_radius / 2), slot % kBlockRowCount,
                      block, refinements);
      offset_sum += row_bias - squared_radius / 2;
      squared_radius_sum += squared_radius;
    }
    const auto count = static_cast<double>(std::max<size_t>(members.size(), 1));
    // An empty list must never be among a query's nearest.
    partition_.list_means[list] = members.empty() ? -HUGE_VALF : offset_sum / count;
    partition_.list_radii[list] =
        std::sqrt(squared_radius_sum / count) +
        partition_.scorer->get_error_factors()[list] * std::sqrt(dimension);
    return true;
  }

  std::span<const SegmentView> views_;
  size_t thread_count_;
  Partition& partition_;
  std::vector<RowReference> rows_;
  /// The calibration queries, which are not used for the centroids.
  std::vector<RowReference> query_rows_;
};

/// Returns a partition without lists if `fill` returns false.
std::shared_ptr<const Partition> create_partition(std::span<const SegmentView> views,
                                                  size_t dimension, Metric metric,
                                                  size_t thread_count,
                                                  FunctionRef<bool(PartitionBuilder&)> fill) {
  const FloatModeGuard float_mode;
  const auto create_empty_partition = [&] {
    auto partition = std::make_shared<Partition>(dimension, metric);
    partition->parameters.row_count = count_rows(views);
    return partition;
  };
  auto partition = create_empty_partition();
  PartitionBuilder builder(views, thread_count, *partition);
  return fill(builder) ? partition : create_empty_partition();
}

}  // namespace

std::shared_ptr<const Partition> build_partition(std::span<const SegmentView> views, Metric metric,
                                                 size_t thread_count, GraphPolicy graph_policy) {
  return create_partition(views, views[0].segment->dimension(), metric, thread_count,
                          [&](PartitionBuilder& builder) { return builder.build(graph_policy); });
}

std::shared_ptr<const Partition> refit_partition(const Partition& source,
                                                 std::span<const SegmentView> views,
                                                 size_t thread_count) {
  return create_partition(views, source.dimension, source.metric, thread_count,
                          [&](PartitionBuilder& builder) { return builder.refit(source); });
}

}  // namespace gnomon::search::ivf
