#include "encoder/cpu/row_ops.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/memory.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "encoder/cpu/row_ops.cpp"
#include <hwy/foreach_target.h>

#include "encoder/cpu/exp2-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using encoder::Activation;
using encoder::cpu::InlierStatistics;
using encoder::cpu::Int16Quantization;
using encoder::cpu::NormParams;

/// Returns the mean of `size` terms. `accumulate(values, sums)` adds the terms of `values` to
/// `sums`, and must add 0 for `padding`. Independent sums hide the latency of the additions.
template <class Accumulate>
HWY_INLINE float compute_mean(const float* row, size_t size, F32 padding,
                              const Accumulate& accumulate) {
  constexpr size_t kSumCount = 4;
  F32 sums[kSumCount] = {hn::Zero(kF32), hn::Zero(kF32), hn::Zero(kF32), hn::Zero(kF32)};
  size_t i = 0;
  for (; i + kSumCount * kLanes <= size; i += kSumCount * kLanes) {
    for (size_t k = 0; k < kSumCount; ++k)
      sums[k] = accumulate(hn::LoadU(kF32, row + i + k * kLanes), sums[k]);
  }
  for (; i < size; i += kLanes)
    sums[0] = accumulate(hn::LoadNOr(padding, kF32, row + i, size - i), sums[0]);
  const F32 total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  return hn::ReduceSum(kF32, total) / static_cast<float>(size);
}

void apply_norm_impl(const NormParams& params, const float* input, float* output) {
  const size_t size = params.size;
  F32 mean = hn::Zero(kF32);
  if (params.type == encoder::NormConfig::Type::kLayerNorm) {
    mean = hn::Set(kF32, compute_mean(input, size, mean,
                                      [](F32 values, F32 sums)
                                          GNOMON_INLINE_LAMBDA { return hn::Add(sums, values); }));
  }
  const float variance =
      compute_mean(input, size, mean, [&](F32 values, F32 sums) GNOMON_INLINE_LAMBDA {
        const F32 centered = hn::Sub(values, mean);
        return hn::MulAdd(centered, centered, sums);
      });
  const F32 scale = hn::Set(kF32, 1 / std::sqrt(variance + params.epsilon));
  const float* weight = params.weight;
  const float* bias = params.bias;
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 normalized = hn::Mul(hn::Sub(load_bounded(input, i, size), mean), scale);
    store_bounded(hn::MulAdd(normalized, hn::Load(kF32, weight + i), hn::Load(kF32, bias + i)),
                  output, i, size);
  }
}

void add_row_impl(float* row, const float* addend, size_t size) {
  for (size_t i = 0; i < size; i += kLanes)
    hn::Store(hn::Add(hn::Load(kF32, row + i), hn::Load(kF32, addend + i)), kF32, row + i);
}

/// GELU(x) = max(x, 0) - |x| * P(Z > |x|). The polynomial is a minimax fit to log2 of that tail,
/// and leaves the result within 2e-7 of the erf form. Past 6 the tail is below 1e-9.
HWY_INLINE F32 compute_gelu(F32 x) {
  const F32 magnitude = hn::Min(hn::Abs(x), hn::Set(kF32, 6));
  const F32 tail = compute_exp2(evaluate_polynomial(magnitude, -0.999999098F, -1.15114493F,
                                                    -0.458934867F, -0.0532050514F, 0.00795374846F,
                                                    -0.000732312124F, 2.90412538e-05F));
  return hn::NegMulAdd(magnitude, tail, hn::ZeroIfNegative(x));
}

/// The result is at least 2^-60, since smaller values would multiply to slow subnormals.
HWY_INLINE F32 compute_sigmoid(F32 x) {
  const F32 exponent = hn::Mul(hn::Abs(x), hn::Set(kF32, -std::numbers::log2e_v<float>));
  const F32 power = compute_exp2(hn::Max(hn::Set(kF32, -60), exponent));
  const F32 one = hn::Set(kF32, 1);
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(kF32)), power, one), hn::Add(one, power));
}

template <Activation kActivation>
HWY_INLINE F32 compute_activation(F32 x) {
  using enum Activation;
  if constexpr (kActivation == kGelu) return compute_gelu(x);
  if constexpr (kActivation == kSilu) return hn::Mul(x, compute_sigmoid(x));
  if constexpr (kActivation == kSigmoid) return compute_sigmoid(x);
  if constexpr (kActivation == kRelu) return hn::IfThenZeroElse(hn::Lt(x, hn::Zero(kF32)), x);
  if constexpr (kActivation == kTanh)
    return hn::MulSub(hn::Set(kF32, 2), compute_sigmoid(hn::Add(x, x)), hn::Set(kF32, 1));
  if constexpr (kActivation == kGeluTanh) {
    constexpr float kScale = 1.59576912F;  // 2 * sqrt(2 / pi)
    const F32 factor = evaluate_polynomial(hn::Mul(x, x), kScale, kScale * 0.044715F);
    return hn::Mul(x, compute_sigmoid(hn::Mul(x, factor)));
  }
  return x;
}

template <Activation kActivation>
void activate_row(float* row, const float* multipliers, size_t size) {
#pragma GCC unroll 4
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 value = compute_activation<kActivation>(hn::Load(kF32, row + i));
    hn::Store(multipliers != nullptr ? hn::Mul(value, hn::Load(kF32, multipliers + i)) : value,
              kF32, row + i);
  }
}

void apply_activation_impl(Activation activation, float* row, const float* multipliers,
                           size_t size) {
  using enum Activation;
  // In the order of the enumerators.
  constexpr void (*kKernels[])(float*, const float*, size_t) = {
      activate_row<kIdentity>, activate_row<kGelu>, activate_row<kGeluTanh>, activate_row<kSilu>,
      activate_row<kRelu>,     activate_row<kTanh>, activate_row<kSigmoid>};
  kKernels[static_cast<size_t>(activation)](row, multipliers, size);
}

void apply_rope_impl(float* heads, size_t head_count, size_t head_dim, const float* rotations) {
  const size_t pair_count = head_dim / 2;
  for (size_t i = 0; i < pair_count; i += kLanes) {
    const F32 cosine = load_bounded(rotations, i, pair_count);
    const F32 sine = load_bounded(rotations + pair_count, i, pair_count);
    for (float* head = heads; head < heads + head_count * head_dim; head += head_dim) {
      const F32 x = load_bounded(head, i, pair_count);
      const F32 y = load_bounded(head + pair_count, i, pair_count);
      store_bounded(hn::NegMulAdd(y, sine, hn::Mul(x, cosine)), head, i, pair_count);
      store_bounded(hn::MulAdd(x, sine, hn::Mul(y, cosine)), head + pair_count, i, pair_count);
    }
  }
}

Int16Quantization quantize_int16_impl(const float* row, size_t size, int16_t* output) {
  constexpr float kMaxNorm = 46000;  // Just below sqrt(2^31).
  F32 squares[2] = {hn::Zero(kF32), hn::Zero(kF32)};
  F32 max_magnitude = hn::Zero(kF32);
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 value = hn::Load(kF32, row + i);
    // Two accumulators halve the latency of the dependency chain.
    squares[0] = std::exchange(squares[1], hn::MulAdd(value, value, squares[0]));
    max_magnitude = hn::Max(max_magnitude, hn::Abs(value));
  }
  // Rounding increases the L2 norm by at most sqrt(size) / 2.
  const float target_norm = kMaxNorm - 0.5F * std::sqrt(static_cast<float>(size));
  const float norm = std::sqrt(hn::ReduceSum(kF32, hn::Add(squares[0], squares[1])));
  const float scale =
      std::max({norm / target_norm, hn::ReduceMax(kF32, max_magnitude) / 16383, 1e-20F});
  const F32 inverse_scale = hn::Set(kF32, 1 / scale);
  const hn::Rebind<int16_t, decltype(kI32)> int16_tag;
  for (size_t i = 0; i < size; i += kLanes) {
    const I32 rounded = hn::NearestInt(hn::Mul(hn::Load(kF32, row + i), inverse_scale));
    hn::StoreU(hn::DemoteTo(int16_tag, rounded), int16_tag, output + i);
  }
  uint32_t correction = 0;  // A row of NaN could overflow a signed sum.
  for (size_t i = 0; i < size / 2; ++i) correction += output[i] * output[size / 2 + i];
  return {scale, static_cast<int32_t>(correction), hn::ReduceMax(kF32, max_magnitude), norm};
}

void split_int16_impl(const int16_t* __restrict codes, size_t size, int8_t* __restrict high,
                      int8_t* __restrict low) {
  for (size_t i = 0; i < size; ++i) {
    high[i] = static_cast<int8_t>((codes[i] + 128) >> 8);
    low[i] = static_cast<int8_t>(codes[i]);
  }
}

void round_to_bf16_impl(const float* row, size_t size, uint16_t* output) {
  const hn::Rebind<hwy::bfloat16_t, decltype(kF32)> bf16_tag;
  const hn::RebindToUnsigned<decltype(bf16_tag)> uint16_tag;
  for (size_t i = 0; i < size; i += kLanes) {
    hn::StoreU(hn::BitCast(uint16_tag, hn::DemoteTo(bf16_tag, hn::Load(kF32, row + i))), uint16_tag,
               output + i);
  }
}

InlierStatistics measure_inliers_impl(const float* row, size_t size, float threshold) {
  F32 squares[2] = {hn::Zero(kF32), hn::Zero(kF32)};
  size_t outlier_count = 0;
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 value = hn::Load(kF32, row + i);
    const auto is_outlier = hn::Gt(hn::Abs(value), hn::Set(kF32, threshold));
    const F32 inlier = hn::IfThenZeroElse(is_outlier, value);
    squares[0] = std::exchange(squares[1], hn::MulAdd(inlier, inlier, squares[0]));
    outlier_count += hn::CountTrue(kF32, is_outlier);
  }
  return {hn::ReduceSum(kF32, hn::Add(squares[0], squares[1])), outlier_count};
}

void accumulate_normalized_squares_impl(const float* row, size_t size, float* sums) {
  const float total = measure_inliers_impl(row, size, HUGE_VALF).sum_of_squares;
  if (!(total > 1e-30F)) return;
  const F32 scale = hn::Set(kF32, 1 / total);
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 value = hn::Load(kF32, row + i);
    hn::Store(hn::MulAdd(hn::Mul(value, scale), value, hn::Load(kF32, sums + i)), kF32, sums + i);
  }
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {
HWY_EXPORT(apply_norm_impl);
HWY_EXPORT(add_row_impl);
HWY_EXPORT(apply_activation_impl);
HWY_EXPORT(apply_rope_impl);
HWY_EXPORT(quantize_int16_impl);
HWY_EXPORT(split_int16_impl);
HWY_EXPORT(round_to_bf16_impl);
HWY_EXPORT(measure_inliers_impl);
HWY_EXPORT(accumulate_normalized_squares_impl);
}  // namespace gnomon

namespace gnomon::encoder::cpu {

void apply_norm(const NormParams& params, const float* input, float* output) {
  HWY_DYNAMIC_DISPATCH(apply_norm_impl)(params, input, output);
}

void add_row(float* row, const float* addend, size_t padded_size) {
  HWY_DYNAMIC_DISPATCH(add_row_impl)(row, addend, padded_size);
}

void apply_activation(Activation activation, float* row, const float* multipliers,
                      size_t padded_size) {
  HWY_DYNAMIC_DISPATCH(apply_activation_impl)(activation, row, multipliers, padded_size);
}

void apply_rope(float* heads, size_t head_count, size_t head_dim, const float* rotations) {
  HWY_DYNAMIC_DISPATCH(apply_rope_impl)(heads, head_count, head_dim, rotations);
}

Int16Quantization quantize_int16(const float* row, size_t padded_size, int16_t* output) {
  return HWY_DYNAMIC_DISPATCH(quantize_int16_impl)(row, padded_size, output);
}

Int16Quantization quantize_split_int16(const float* row, size_t padded_size, int8_t* high,
                                       int8_t* low) {
  thread_local AlignedArray<int16_t> codes;
  if (codes.size() < padded_size) codes = AlignedArray<int16_t>(padded_size);
  const Int16Quantization quantization = quantize_int16(row, padded_size, codes.data());
  HWY_DYNAMIC_DISPATCH(split_int16_impl)(codes.data(), padded_size, high, low);
  return quantization;
}

void round_to_bf16(const float* row, size_t padded_size, uint16_t* output) {
  HWY_DYNAMIC_DISPATCH(round_to_bf16_impl)(row, padded_size, output);
}

InlierStatistics measure_inliers(const float* row, size_t padded_size, float threshold) {
  return HWY_DYNAMIC_DISPATCH(measure_inliers_impl)(row, padded_size, threshold);
}

void accumulate_normalized_squares(const float* row, size_t padded_size, float* sums) {
  HWY_DYNAMIC_DISPATCH(accumulate_normalized_squares_impl)(row, padded_size, sums);
}

}  // namespace gnomon::encoder::cpu
#endif
