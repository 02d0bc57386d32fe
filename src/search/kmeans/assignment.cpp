#include "search/kmeans/assignment.h"

#include <bit>
#include <cmath>

#include "core/cancellation.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/matrix_slice.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/kmeans/assignment.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

/// Writes the indices whose interval, score +- `weight` * error factor, overlaps the interval with
/// the highest lower end, and returns their count. An interval with a NaN overlaps every other.
size_t select_near_ties(const float* scores, const float* error_factors, float weight, size_t count,
                        uint32_t* indices) {
  const F32 weights = hn::Set(kF32, weight);
  const auto compute_bound = [&](size_t i, F32 signed_weights) GNOMON_INLINE_LAMBDA {
    return hn::MulAdd(signed_weights, hn::Load(kF32, error_factors + i),
                      hn::Load(kF32, scores + i));
  };
  F32 maximum = hn::Set(kF32, -HUGE_VALF);
  for (size_t i = 0; i < count; i += 2 * kLanes) {
    maximum = hn::Max(maximum, hn::Max(compute_bound(i, hn::Neg(weights)),
                                       compute_bound(i + kLanes, hn::Neg(weights))));
  }
  maximum = hn::MaxOfLanes(kF32, maximum);
  size_t index_count = 0;
  for (size_t i = 0; i < count; i += kLanes) {
    uint64_t mask = hn::BitsFromMask(kF32, hn::Not(hn::Lt(compute_bound(i, weights), maximum)));
    for (; mask != 0; mask &= mask - 1) indices[index_count++] = i + std::countr_zero(mask);
  }
  return index_count;
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(select_near_ties);

namespace search {

Matrix standardize_rows(MatrixView rows, const Standardization& standardization) {
  Matrix output(rows.rows(), rows.columns());
  for (size_t i = 0; i < rows.rows(); ++i)
    standardization.apply(rows.row(i).data(), output.row(i).data());
  return output;
}

QuantizedRows quantize_rows(MatrixView rows, const Standardization& standardization,
                            size_t thread_count) {
  constexpr size_t kRowsPerTask = 1024;
  QuantizedRows quantized(rows.rows(), rows.columns());
  parallel_for_blocks(rows.rows(), kRowsPerTask, thread_count,
                      [&](IndexRange block, size_t /*worker*/) {
                        const FloatModeGuard float_mode;
                        for (size_t i = block.begin; i < block.end; ++i)
                          quantized.set_row(i, rows.row(i).data(), standardization);
                      });
  return quantized;
}

CentroidAssigner::CentroidAssigner(MatrixView centroids, const Standardization& standardization)
    : centroids_(centroids),
      standardization_(standardization),
      scorer_(standardize_rows(centroids, standardization)) {}

void CentroidAssigner::assign_rows(MatrixView rows, const QuantizedRows& quantized,
                                   size_t thread_count, std::span<uint32_t> labels) const {
  constexpr size_t kRowsPerTask = CentroidScorer::kRowsPerGemm;
  // In standard deviations, on each side of two scores.
  constexpr float kMargin = 3.5F;
  std::vector<AlignedArray<float>> score_buffers(thread_count);
  parallel_for_blocks(
      rows.rows(), kRowsPerTask, thread_count, [&](IndexRange block, size_t worker) {
        check_cancellation();
        const FloatModeGuard float_mode;
        AlignedArray<float>& scores = score_buffers[worker];
        if (scores.data() == nullptr)
          scores = AlignedArray<float>(scorer_.get_score_buffer_size(kRowsPerTask));
        scorer_.compute_scores(quantized, block, scores.data());
        std::vector<uint32_t> candidates(scorer_.get_padded_count());
        for (size_t row = block.begin; row < block.end; ++row) {
          const size_t candidate_count = HWY_DYNAMIC_DISPATCH(select_near_ties)(
              &scores[(row - block.begin) * scorer_.get_score_stride()],
              scorer_.get_error_factors(), kMargin * quantized.get_error_weight(row),
              candidates.size(), candidates.data());
          if (candidate_count == 1 && candidates[0] < centroids_.rows()) {
            labels[row] = candidates[0];
            continue;
          }
          labels[row] = 0;
          double best_score = -HUGE_VAL;
          for (const uint32_t candidate : std::span(candidates).first(candidate_count)) {
            if (candidate >= centroids_.rows()) break;
            const double score =
                compute_exact_score(Metric::kL2, rows.row(row).data(),
                                    centroids_.row(candidate).data(), rows.columns());
            if (score <= best_score) continue;
            best_score = score;
            labels[row] = candidate;
          }
        }
      });
}

void CentroidAssigner::assign_rows(MatrixView rows, size_t thread_count, std::span<uint32_t> labels,
                                   const std::stop_token& stop) const {
  const size_t chunk_size = 4096 * thread_count;
  for (size_t begin = 0; begin < rows.rows(); begin += chunk_size) {
    const size_t count = std::min(chunk_size, rows.rows() - begin);
    check_cancellation(stop);
    const MatrixView chunk = slice_rows(rows, {begin, begin + count});
    assign_rows(chunk, quantize_rows(chunk, standardization_, thread_count), thread_count,
                labels.subspan(begin, count));
  }
}

}  // namespace search
}  // namespace gnomon
#endif
