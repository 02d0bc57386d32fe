#include "search/kmeans/relocation.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/kmeans/assignment.h"

namespace gnomon::search {
namespace {

struct ClusterMerge {
  /// How much the objective would rise.
  double cost;
  size_t source;
  size_t target;
};

/// Returns the merge of each cluster into a neighbour, cheapest first.
std::vector<ClusterMerge> list_merges(std::span<const ClusterSplit> splits, MatrixView centroids,
                                      const Standardization& standardization, size_t thread_count) {
  constexpr size_t kRowsPerTask = CentroidScorer::kRowsPerGemm;
  const CentroidScorer scorer(standardize_rows(centroids, standardization));
  const QuantizedRows quantized = quantize_rows(centroids, standardization, thread_count);
  std::vector<ClusterMerge> merges(centroids.rows());
  parallel_for_blocks(
      merges.size(), kRowsPerTask, thread_count, [&](IndexRange block, size_t /*worker*/) {
        const FloatModeGuard float_mode;
        AlignedArray<float> buffer(scorer.get_score_buffer_size(block.size()));
        scorer.compute_scores(quantized, block, buffer.data());
        for (size_t source = block.begin; source < block.end; ++source) {
          float* scores = &buffer[(source - block.begin) * scorer.get_score_stride()];
          scores[source] = -HUGE_VALF;
          const size_t target = std::max_element(scores, scores + merges.size()) - scores;
          const auto source_count = static_cast<double>(splits[source].row_count);
          const auto target_count = static_cast<double>(splits[target].row_count);
          const double distance =
              -compute_exact_score(Metric::kL2, centroids.row(source).data(),
                                   centroids.row(target).data(), centroids.columns());
          merges[source] = {
              distance * source_count * target_count / std::max(1.0, source_count + target_count),
              source, target};
        }
      });
  std::ranges::stable_sort(merges, {}, &ClusterMerge::cost);
  return merges;
}

}  // namespace

bool relocate_centroids(std::span<const ClusterSplit> splits,
                        const Standardization& standardization, size_t thread_count,
                        Matrix& centroids) {
  std::vector<size_t> split_order(splits.size());
  std::iota(split_order.begin(), split_order.end(), 0);
  std::ranges::stable_sort(split_order, std::greater(), [&](size_t i) { return splits[i].gain; });
  std::vector<bool> is_changed(splits.size());
  auto next_split = split_order.begin();
  for (const ClusterMerge& merge : list_merges(splits, centroids, standardization, thread_count)) {
    const size_t source_count = splits[merge.source].row_count;
    // An empty cluster needs no target.
    const size_t target = source_count == 0 ? merge.source : merge.target;
    if (is_changed[merge.source] || is_changed[target]) continue;
    next_split =
        std::find_if(next_split, split_order.end(), [&](size_t i) { return !is_changed[i]; });
    if (next_split == split_order.end() || splits[*next_split].gain <= merge.cost) break;
    if (*next_split == merge.source || *next_split == target) continue;
    is_changed[merge.source] = is_changed[target] = is_changed[*next_split] = true;
    const double weight =
        static_cast<double>(source_count) /
        static_cast<double>(std::max<size_t>(1, source_count + splits[target].row_count));
    const std::vector<float>& half_means = splits[*next_split].half_means;
    for (size_t i = 0; i < centroids.columns(); ++i) {
      float& source_value = centroids.row(merge.source)[i];
      float& target_value = centroids.row(target)[i];
      target_value =
          static_cast<float>(target_value + weight * (double{source_value} - target_value));
      source_value = half_means[i];
      centroids.row(*next_split)[i] = half_means[centroids.columns() + i];
    }
  }
  return std::ranges::find(is_changed, true) != is_changed.end();
}

}  // namespace gnomon::search
