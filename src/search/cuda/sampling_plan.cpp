#include "search/cuda/sampling_plan.h"

#include <algorithm>
#include <cmath>

#include "search/cuda/kernels.h"

namespace gnomon::search::gpu {
namespace {

constexpr size_t kTargetSamplingStride = 32;
constexpr size_t kMinSampledBlockCount = 128;
constexpr size_t kMaxSampledBlockCount = 1024;
constexpr size_t kMinQuantizedScanRowCount = 1024;
/// From this k, a group of kRowsPerThread rows often has several top-k rows, which hide each other.
constexpr size_t kMinFineSamplingK = 512;

}  // namespace

std::optional<SamplingPlan> SamplingPlan::create(const SegmentViews& views, size_t k,
                                                 size_t oversampling_factor) {
  const size_t eligible_row_count = count_rows(views);
  if (k > kMaxSelectionK || eligible_row_count < kMinQuantizedScanRowCount ||
      views[0].segment->dimension() > kMaxQuantizedDimension)
    return std::nullopt;
  size_t block_count = 0;
  for (const SegmentView& view : views) block_count += view.segment->size() / kBlockRowCount;
  SamplingPlan plan{};
  plan.rows_per_sample =
      k * oversampling_factor < kMinFineSamplingK ? kRowsPerThread : kRowsPerGroup;
  plan.block_stride =
      std::max<size_t>(block_count / std::clamp(block_count / kTargetSamplingStride,
                                                kMinSampledBlockCount, kMaxSampledBlockCount),
                       1);
  for (const SegmentView& view : views) {
    // A sample reads max_centroid_dot of the next block, so the last block cannot be sampled.
    const size_t usable_block_count = ceil_div(view.segment->size(), kBlockRowCount) - 1;
    plan.sampled_block_counts.push_back((usable_block_count + (plan.block_stride - 1) / 2) /
                                        plan.block_stride);
    plan.sample_count += plan.sampled_block_counts.back() * (kBlockRowCount / plan.rows_per_sample);
  }
  // The number of sampled groups that contain a top-k row is approximately binomial. `rank` exceeds
  // it for all but a few queries in a million.
  const double row_count = static_cast<double>(eligible_row_count);
  const double probability =
      -std::expm1(-static_cast<double>(plan.rows_per_sample * k * oversampling_factor) / row_count);
  const double mean = plan.sample_count * probability;
  const double rank = std::floor(mean + 4.5 * std::sqrt(mean * (1 - probability))) + 4;
  if (rank > 0.9 * plan.sample_count) return std::nullopt;
  plan.rank = static_cast<uint32_t>(rank);
  plan.rows_above_threshold = static_cast<size_t>(-std::log1p(-rank / plan.sample_count) /
                                                  plan.rows_per_sample * row_count);
  return plan;
}

}  // namespace gnomon::search::gpu
