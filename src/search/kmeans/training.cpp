#include "search/kmeans/training.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "core/cancellation.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/kmeans/assignment.h"
#include "search/kmeans/relocation.h"

namespace gnomon::search {
namespace {

/// Moving a centroid past its rows' mean by this factor speeds up convergence.
/// Any factor below 2 still lowers the objective.
constexpr double kOverRelaxation = 1.8;

/// Returns the direction from `centroid` to the farthest of a few `members`.
std::vector<float> choose_split_direction(MatrixView rows, std::span<const uint32_t> members,
                                          std::span<const float> centroid) {
  constexpr size_t kSampleCount = 4;
  std::span<const float> farthest_row;
  double min_score = HUGE_VAL;
  for (size_t i = 0; i < kSampleCount; ++i) {
    const std::span<const float> row = rows.row(members[i * members.size() / kSampleCount]);
    const double score = compute_exact_score(Metric::kL2, row.data(), centroid.data(), row.size());
    if (score >= min_score) continue;
    min_score = score;
    farthest_row = row;
  }
  std::vector<float> direction(centroid.size());
  std::ranges::transform(farthest_row, centroid, direction.begin(), std::minus());
  return direction;
}

/// Moves `centroid` by `step` times the distance to the mean of its `members`, and evaluates a
/// split in the same pass over them.
ClusterSplit update_centroid(MatrixView rows, std::span<const uint32_t> members, double step,
                             std::span<float> centroid) {
  if (members.empty()) return {};
  const size_t dimension = rows.columns();
  const std::vector<float> direction = choose_split_direction(rows, members, centroid);
  const double plane_offset = compute_inner_product(centroid.data(), direction.data(), dimension);
  std::vector<double> sums(2 * dimension);
  double counts[2] = {};
  for (size_t member = 0; member < members.size(); ++member) {
    const float* values = rows.row(members[member]).data();
    const float* next_values = rows.row(members[std::min(member + 2, members.size() - 1)]).data();
    for (size_t i = 0; i < dimension; i += 16) __builtin_prefetch(next_values + i);
    const size_t half =
        compute_inner_product(values, direction.data(), dimension) > plane_offset ? 1 : 0;
    ++counts[half];
    for (size_t i = 0; i < dimension; ++i) sums[half * dimension + i] += values[i];
  }
  const double count = counts[0] + counts[1];
  for (size_t i = 0; i < dimension; ++i) {
    const double mean = (sums[i] + sums[dimension + i]) / count;
    centroid[i] = static_cast<float>(
        std::clamp<double>(mean + (step - 1) * (mean - centroid[i]), -FLT_MAX, FLT_MAX));
  }
  ClusterSplit split{members.size(), 0, {}};
  if (counts[0] == 0 || counts[1] == 0) return split;
  split.half_means.resize(sums.size());
  for (size_t i = 0; i < sums.size(); ++i)
    split.half_means[i] = static_cast<float>(sums[i] / counts[i < dimension ? 0 : 1]);
  split.gain = -compute_exact_score(Metric::kL2, split.half_means.data(),
                                    &split.half_means[dimension], dimension) *
               counts[0] * counts[1] / count;
  return split;
}

}  // namespace

std::vector<size_t> sample_indices(size_t population, size_t count, std::mt19937_64& generator) {
  // A Fisher-Yates shuffle that stores only the entries that it has changed.
  std::unordered_map<size_t, size_t> swapped_entries;
  const auto get_entry = [&](size_t i) -> size_t& {
    return swapped_entries.try_emplace(i, i).first->second;
  };
  std::vector<size_t> indices(count);
  for (size_t i = 0; i < count; ++i)
    indices[i] = std::exchange(get_entry(i + generator() % (population - i)), get_entry(i));
  return indices;
}

LabelGroups::LabelGroups(std::span<const uint32_t> labels, size_t label_count)
    : offsets(label_count + 1), indices(labels.size()) {
  for (const uint32_t label : labels) ++offsets[label];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  for (size_t i = labels.size(); i-- > 0;) indices[--offsets[labels[i]]] = i;
}

Matrix train_centroids(MatrixView rows, const Standardization& standardization,
                       size_t cluster_count, const KMeansOptions& options) {
  std::mt19937_64 generator(options.seed);
  const std::vector<size_t> initial_rows = sample_indices(rows.rows(), cluster_count, generator);
  Matrix centroids(cluster_count, rows.columns());
  for (size_t i = 0; i < cluster_count; ++i)
    std::ranges::copy(rows.row(initial_rows[i]), centroids.row(i).begin());

  const QuantizedRows quantized = quantize_rows(rows, standardization, options.threads);
  std::vector<uint32_t> labels(rows.rows());
  bool is_at_means = false;
  for (size_t iteration = 0; iteration < options.iterations; ++iteration) {
    check_cancellation(options.stop);
    const std::vector<uint32_t> previous_labels = labels;
    CentroidAssigner(centroids, standardization)
        .assign_rows(rows, quantized, options.threads, labels);
    const bool is_stable = labels == previous_labels;
    const bool is_last = iteration + 1 == options.iterations;
    const bool was_at_means = is_at_means;
    // The first step is from a single row, so it is too long to extend.
    is_at_means = is_stable || iteration == 0 || is_last;
    const LabelGroups groups(labels, cluster_count);
    std::vector<ClusterSplit> splits(cluster_count);
    parallel_for(cluster_count, options.threads, [&](size_t cluster, size_t /*worker*/) {
      const FloatModeGuard float_mode;
      splits[cluster] = update_centroid(rows, groups.get_group(cluster),
                                        is_at_means ? 1 : kOverRelaxation, centroids.row(cluster));
    });
    if (!is_last && relocate_centroids(splits, standardization, options.threads, centroids)) {
      is_at_means = false;
    } else if (is_stable && was_at_means) {
      break;
    }
  }
  return centroids;
}

}  // namespace gnomon::search
