#include "encoder/cpu/int8_rows.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "core/memory.h"
#include "formats/tensor.h"
#include "kernels/int8_quantization.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "encoder/cpu/int8_rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using encoder::cpu::AffineQuantization;

/// Transforms values at a stride of 16, which needs no shuffle at any vector width.
void apply_hadamard_rotation_impl(const float* row, size_t size, float* output) {
  constexpr size_t kStride = 16;
  constexpr size_t kGroupSize = 8;
  const F32 scale = hn::Set(kF32, 0.35355339F);  // 1 / sqrt(kGroupSize)
  size_t group = 0;
  for (; group + kStride * kGroupSize <= size; group += kStride * kGroupSize) {
    for (size_t offset = group; offset < group + kStride; offset += kLanes) {
      F32 values[kGroupSize];
      for (size_t i = 0; i < kGroupSize; ++i)
        values[i] = hn::Mul(hn::Load(kF32, row + offset + i * kStride), scale);
#pragma GCC unroll 3
      for (size_t step = 1; step < kGroupSize; step *= 2) {
#pragma GCC unroll 8
        for (size_t i = 0; i < kGroupSize; ++i) {
          if ((i & step) != 0) continue;
          const F32 sum = hn::Add(values[i], values[i + step]);
          values[i + step] = hn::Sub(values[i], values[i + step]);
          values[i] = sum;
        }
      }
      for (size_t i = 0; i < kGroupSize; ++i)
        hn::Store(values[i], kF32, output + offset + i * kStride);
    }
  }
  std::copy(row + group, row + size, output + group);
}

/// Returns the rotated `row` in a thread-local array, padded with zeros to whole blocks.
const float* rotate_into_scratch(const float* row, size_t size) {
  thread_local AlignedArray<float> scratch;
  const size_t padded_size = round_up(size, modular_acc16::kBlockSize);
  if (scratch.size() < padded_size) scratch = AlignedArray<float>(padded_size);
  apply_hadamard_rotation_impl(row, size, scratch.data());
  std::fill(scratch.data() + size, scratch.data() + padded_size, 0.0F);
  return scratch.data();
}

AffineQuantization quantize_uint8_impl(const float* row, size_t size, uint8_t* output) {
  const float* rotated = rotate_into_scratch(row, size);
  F32 min_values = hn::Load(kF32, rotated);
  F32 max_values = min_values;
  for (size_t i = kLanes; i < size; i += kLanes) {
    min_values = hn::Min(min_values, hn::Load(kF32, rotated + i));
    max_values = hn::Max(max_values, hn::Load(kF32, rotated + i));
  }
  const float offset = hn::ReduceMin(kF32, min_values);
  const float scale = std::max((hn::ReduceMax(kF32, max_values) - offset) / 255, 1e-20F);
  const F32 inverse_scale = hn::Set(kF32, 1 / scale);
  const hn::Rebind<uint8_t, decltype(kI32)> uint8_tag;
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 shifted = hn::Sub(hn::Load(kF32, rotated + i), hn::Set(kF32, offset));
    hn::StoreU(hn::DemoteTo(uint8_tag, hn::NearestInt(hn::Mul(shifted, inverse_scale))), uint8_tag,
               output + i);
  }
  return {scale, offset};
}

/// Four of these vectors fit in a block.
constexpr hn::CappedTag<float, modular_acc16::kBlockSize / 4> kBlockF32;
constexpr hn::RebindToSigned<decltype(kBlockF32)> kBlockI32;
constexpr size_t kBlockLanes = hn::MaxLanes(kBlockF32);

/// Adds the lanes that share an int16 accumulator. Lanes 0 and 2 of the result hold the two sums.
template <class V>
HWY_INLINE auto sum_by_accumulator(V values) {
  const hn::DFromV<V> tag;
  if constexpr (hn::MaxLanes(tag) > 4) {
    const hn::Half<decltype(tag)> half_tag;
    return sum_by_accumulator(
        hn::Add(hn::LowerHalf(half_tag, values), hn::UpperHalf(half_tag, values)));
  } else {
    return hn::Add(values, hn::Reverse2(tag, values));
  }
}

/// Returns the smallest scale that keeps `values` within the limits of operand A or B.
template <bool kIsOperandA>
float compute_modular_scale(const float* values, size_t size) {
  using namespace modular_acc16;
  // The square of a value below this scale can underflow.
  constexpr float kMinScale = 1e-18F;
  const hn::Full128<float> sum_tag;
  auto max_magnitudes = hn::Zero(kBlockF32);
  auto max_squared_norms = hn::Zero(sum_tag);
  for (size_t block = 0; block < size; block += kBlockSize) {
    auto squares = hn::Zero(kBlockF32);
    auto magnitudes = hn::Zero(kBlockF32);
    for (size_t i = 0; i < kBlockSize; i += kBlockLanes) {
      const auto value = hn::Load(kBlockF32, values + block + i);
      squares = hn::MulAdd(value, value, squares);
      magnitudes = hn::Max(magnitudes, hn::Abs(value));
      if constexpr (kIsOperandA)
        magnitudes = hn::Max(magnitudes, hn::Abs(hn::Add(value, hn::Reverse2(kBlockF32, value))));
    }
    max_magnitudes = hn::Max(max_magnitudes, magnitudes);
    max_squared_norms = hn::Max(max_squared_norms, sum_by_accumulator(squares));
  }
  return std::max(
      {hn::ReduceMax(kBlockF32, max_magnitudes) / kMaxCode,
       std::sqrt(hn::ReduceMax(sum_tag, max_squared_norms)) / (kIsOperandA ? kMaxNormA : kMaxNormB),
       kMinScale});
}

/// Rounds one block of `values` times `inverse_scale` to `codes`, and returns the sums of the
/// codes, as `sum_by_accumulator`.
HWY_INLINE auto quantize_block(const float* values, float inverse_scale, int8_t* codes) {
  const hn::Repartition<int16_t, decltype(kBlockI32)> int16_tag;
  const hn::Repartition<int8_t, decltype(kBlockI32)> int8_tag;
  auto sums = hn::Zero(kBlockI32);
  for (size_t offset = 0; offset < modular_acc16::kBlockSize; offset += 4 * kBlockLanes) {
    hn::Vec<decltype(kBlockI32)> integers[4];
    for (size_t i = 0; i < 4; ++i) {
      integers[i] = hn::NearestInt(hn::Mul(hn::Load(kBlockF32, values + offset + i * kBlockLanes),
                                           hn::Set(kBlockF32, inverse_scale)));
      sums = hn::Add(sums, integers[i]);
    }
    hn::StoreU(
        hn::OrderedDemote2To(int8_tag, hn::OrderedDemote2To(int16_tag, integers[0], integers[1]),
                             hn::OrderedDemote2To(int16_tag, integers[2], integers[3])),
        int8_tag, codes + offset);
  }
  return sum_by_accumulator(sums);
}

float quantize_modular_activations_impl(const float* row, size_t size,
                                        modular_acc16::Block* blocks) {
  using namespace modular_acc16;
  const float* rotated = rotate_into_scratch(row, size);
  const float scale = compute_modular_scale<true>(rotated, size);
  const float inverse_scale = 1 / scale;
  for (size_t i = 0; i * kBlockSize < size; ++i) {
    const auto sums = quantize_block(rotated + i * kBlockSize, inverse_scale, blocks[i].codes);
    // Unsigned arithmetic and the conversion to int16 are both modular.
    blocks[i].initial_sums[0] =
        static_cast<int16_t>(static_cast<uint32_t>(hn::ExtractLane(sums, 0)) * -kZeroPoint);
    blocks[i].initial_sums[1] =
        static_cast<int16_t>(static_cast<uint32_t>(hn::ExtractLane(sums, 2)) * -kZeroPoint);
  }
  return scale;
}

float quantize_modular_weights_impl(const float* row, size_t size, uint8_t* codes) {
  using namespace modular_acc16;
  const float* rotated = rotate_into_scratch(row, size);
  const float scale = compute_modular_scale<false>(rotated, size);
  for (size_t block = 0; block < size; block += kBlockSize) {
    quantize_block(rotated + block, 1 / scale, reinterpret_cast<int8_t*>(codes + block));
    for (size_t i = block; i < block + kBlockSize; ++i) codes[i] += kZeroPoint;
  }
  // A vector maximum can drop NaN, which must reach the output to be reported.
  return all_finite({row, size}) ? scale : NAN;
}

void dequantize_sums_impl(float* row, size_t size, AffineQuantization input,
                          const float* weight_scales, const float* weight_sums, const float* bias) {
  for (size_t i = 0; i < size; i += kLanes) {
    const F32 addend = hn::MulAdd(hn::Set(kF32, input.offset), hn::Load(kF32, weight_sums + i),
                                  hn::Load(kF32, bias + i));
    const F32 scale = hn::Mul(hn::Set(kF32, input.scale), hn::Load(kF32, weight_scales + i));
    hn::Store(
        hn::MulAdd(hn::ConvertTo(kF32, hn::BitCast(kI32, hn::Load(kF32, row + i))), scale, addend),
        kF32, row + i);
  }
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {
HWY_EXPORT(apply_hadamard_rotation_impl);
HWY_EXPORT(quantize_uint8_impl);
HWY_EXPORT(quantize_modular_activations_impl);
HWY_EXPORT(quantize_modular_weights_impl);
HWY_EXPORT(dequantize_sums_impl);
}  // namespace gnomon

namespace gnomon::encoder::cpu {

Int8WeightQuantization quantize_int8_weights(const float* row, size_t size, float* codes) {
  HWY_DYNAMIC_DISPATCH(apply_hadamard_rotation_impl)(row, size, codes);
  const float scale = quantize_for_acc32({codes, size});
  return {scale, scale * std::reduce(codes, codes + size)};
}

AffineQuantization quantize_uint8(const float* row, size_t size, uint8_t* output) {
  return HWY_DYNAMIC_DISPATCH(quantize_uint8_impl)(row, size, output);
}

float quantize_modular_activations(const float* row, size_t size, modular_acc16::Block* blocks) {
  return HWY_DYNAMIC_DISPATCH(quantize_modular_activations_impl)(row, size, blocks);
}

float quantize_modular_weights(const float* row, size_t size, uint8_t* codes) {
  return HWY_DYNAMIC_DISPATCH(quantize_modular_weights_impl)(row, size, codes);
}

void dequantize_sums(float* row, size_t size, AffineQuantization input, const float* weight_scales,
                     const float* weight_sums, const float* bias) {
  HWY_DYNAMIC_DISPATCH(dequantize_sums_impl)(row, size, input, weight_scales, weight_sums, bias);
}

}  // namespace gnomon::encoder::cpu
#endif
