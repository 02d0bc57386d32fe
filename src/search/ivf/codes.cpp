#include "search/ivf/codes.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/ivf/codes.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using search::ivf::BlockHeader;
using search::ivf::CodeLayout;
using search::ivf::QueryCodes;

/// Keeps the reciprocals of quantization steps finite.
constexpr float kMinStep = 1e-18F;

uint32_t round_to_bfloat16_bits(float value) {
  return (std::bit_cast<uint32_t>(value) + 0x8000) >> 16;
}

void encode_residual_impl(const CodeLayout& layout, const float* residual, const float* centroid,
                          float score_offset, size_t lane, uint8_t* block, uint8_t* refinements) {
  // In standard deviations of a coordinate. It makes one scale unbiased for both estimates, and is
  // within 3% of the step with the least error.
  constexpr float kRelativeStep = 0.603F;
  const size_t group_count = layout.group_count;
  F32 squares = hn::Zero(kF32);
  for (size_t i = 0; i < layout.padded_dimension; i += kLanes)
    squares = hn::MulAdd(hn::LoadU(kF32, residual + i), hn::LoadU(kF32, residual + i), squares);
  const float squared_norm = hn::ReduceSum(kF32, squares);
  const float step = kRelativeStep * std::sqrt(squared_norm / layout.padded_dimension);
  const F32 inverse_step = hn::Set(kF32, 1 / std::max(step, kMinStep));

  F32 residual_dot = hn::Zero(kF32);
  F32 centroid_dot = hn::Zero(kF32);
  F32 centroid_sign_dot = hn::Zero(kF32);
  const hn::Rebind<uint8_t, decltype(kI32)> byte_tag;
  uint8_t* signs = block + sizeof(BlockHeader) + CodeLayout::get_sign_byte(lane);
  for (size_t group = 0; group < group_count; group += kLanes) {
    I32 sign_bits = hn::Zero(kI32);
    I32 refinement_bits = hn::Zero(kI32);
    for (size_t j = 4; j-- > 0;) {
      const F32 values = hn::LoadU(kF32, residual + j * group_count + group);
      const F32 centroid_values = hn::LoadU(kF32, centroid + j * group_count + group);
      const I32 code =
          hn::ConvertTo(kI32, hn::Clamp(hn::MulAdd(values, inverse_step, hn::Set(kF32, 4)),
                                        hn::Zero(kF32), hn::Set(kF32, 7)));
      const F32 level = hn::Sub(hn::ConvertTo(kF32, code), hn::Set(kF32, 3.5F));
      residual_dot = hn::MulAdd(values, level, residual_dot);
      centroid_dot = hn::MulAdd(centroid_values, level, centroid_dot);
      centroid_sign_dot = hn::MulAdd(centroid_values, hn::CopySignToAbs(hn::Set(kF32, 2), level),
                                     centroid_sign_dot);
      sign_bits = hn::Or(hn::ShiftLeft<1>(sign_bits), hn::ShiftRight<2>(code));
      refinement_bits = hn::Or(hn::ShiftLeft<2>(refinement_bits), hn::And(code, hn::Set(kI32, 3)));
    }
    hn::StoreU(hn::DemoteTo(byte_tag, refinement_bits), byte_tag, refinements + group);
    int32_t nibbles[kLanes];
    hn::StoreU(hn::ShiftLeftSame(sign_bits, CodeLayout::get_sign_shift(lane)), kI32, nibbles);
    for (size_t i = 0; i < kLanes; ++i) signs[(group + i) * 16] |= nibbles[i];
  }
  auto& header = *reinterpret_cast<BlockHeader*>(block);
  header.factors[lane] =
      step > kMinStep
          ? round_to_bfloat16_bits(squared_norm / hn::ReduceSum(kF32, residual_dot)) << 16
          : 0;
  const float scale = search::ivf::decode_scale(header.factors[lane]);
  header.offsets[lane] = score_offset - scale * hn::ReduceSum(kF32, centroid_sign_dot);
  header.factors[lane] |=
      round_to_bfloat16_bits(scale * hn::ReduceSum(kF32, hn::Sub(centroid_sign_dot, centroid_dot)));
}

void encode_query_impl(const CodeLayout& layout, const float* query, QueryCodes& codes) {
  using search::ivf::kSpanGroupCount;
  const size_t group_count = layout.group_count;
  // A group's dot products lie within +- its magnitude, which is added to make its entries
  // unsigned.
  float magnitudes[search::ivf::kMaxDimension / 4];
  F32 max_value = hn::Set(kF32, kMinStep);
  float max_magnitude_sum = kMinStep;
  codes.table_bias = 0;
  for (size_t span = 0; span < group_count; span += kSpanGroupCount) {
    for (size_t group = span; group < span + kSpanGroupCount; group += kLanes) {
      F32 magnitude = hn::Zero(kF32);
      for (size_t j = 0; j < 4; ++j) {
        const F32 value = hn::Abs(hn::LoadU(kF32, query + j * group_count + group));
        max_value = hn::Max(max_value, value);
        magnitude = hn::Add(magnitude, value);
      }
      hn::StoreU(magnitude, kF32, magnitudes + group);
    }
    float sums[2] = {};
    for (size_t i = 0; i < kSpanGroupCount; ++i) sums[i % 2] += magnitudes[span + i];
    max_magnitude_sum = std::max({max_magnitude_sum, sums[0], sums[1]});
    codes.table_bias -= sums[0] + sums[1];
  }
  // Rounding adds at most 0.5 to each entry of a sum.
  codes.table_step = 2 * max_magnitude_sum / (255 - kSpanGroupCount / 4.0F);
  codes.value_step = hn::ReduceMax(kF32, max_value) / 127;

  const hn::Rebind<int8_t, decltype(kI32)> int8_tag;
  const F32 inverse_value_step = hn::Set(kF32, 1 / codes.value_step);
  I32 value_sum = hn::Zero(kI32);
  for (size_t i = 0; i < layout.padded_dimension; i += kLanes) {
    const I32 values = hn::NearestInt(hn::Mul(hn::LoadU(kF32, query + i), inverse_value_step));
    value_sum = hn::Add(value_sum, values);
    hn::StoreU(hn::DemoteTo(int8_tag, values), int8_tag, codes.values + i);
  }
  codes.refinement_bias = -1.5F * codes.value_step * hn::ReduceSum(kI32, value_sum);

  const hn::Rebind<uint8_t, decltype(kI32)> byte_tag;
  const F32 inverse_table_step = hn::Set(kF32, 1 / codes.table_step);
  uint8_t* tables = codes.tables;
  for (size_t entry = 0; entry < 16; entry += kLanes) {
    F32 weights[4];
    for (size_t j = 0; j < 4; ++j) {
      const auto is_positive = hn::TestBit(hn::Iota(kI32, entry), hn::Set(kI32, 1 << j));
      weights[j] = hn::IfThenElse(hn::RebindMask(kF32, is_positive), inverse_table_step,
                                  hn::Neg(inverse_table_step));
    }
    for (size_t group = 0; group < group_count; ++group) {
      F32 sum = hn::Mul(hn::Set(kF32, magnitudes[group]), inverse_table_step);
#pragma GCC unroll 4
      for (size_t j = 0; j < 4; ++j)
        sum = hn::MulAdd(weights[j], hn::Set(kF32, query[j * group_count + group]), sum);
      hn::StoreU(hn::DemoteTo(byte_tag, hn::NearestInt(sum)), byte_tag,
                 tables + 16 * group + entry);
    }
  }
}

void multiply_refinements_impl(const CodeLayout& layout, const QueryCodes& codes,
                               const uint8_t* refinements, const uint32_t* slots, size_t count,
                               float* dots) {
  constexpr hn::CappedTag<uint8_t, 32> kByteTag;
  constexpr hn::RebindToSigned<decltype(kByteTag)> kInt8Tag;
  constexpr hn::Repartition<int16_t, decltype(kByteTag)> kInt16Tag;
  constexpr hn::Repartition<int32_t, decltype(kByteTag)> kInt32Tag;
  const size_t group_count = layout.group_count;
  for (size_t i = 0; i < count; ++i) {
    auto total = hn::Zero(kInt32Tag);
    for (size_t group = 0; group < group_count; group += hn::Lanes(kByteTag)) {
      auto bits =
          hn::BitCast(kInt16Tag, hn::LoadU(kByteTag, refinements + slots[i] * group_count + group));
      auto sum = hn::Zero(kInt16Tag);
#pragma GCC unroll 4
      for (size_t j = 0; j < 4; ++j, bits = hn::ShiftRight<2>(bits)) {
        sum =
            hn::Add(sum, hn::SatWidenMulPairwiseAdd(
                             kInt16Tag, hn::And(hn::BitCast(kByteTag, bits), hn::Set(kByteTag, 3)),
                             hn::LoadU(kInt8Tag, codes.values + j * group_count + group)));
      }
      total = hn::Add(total, hn::WidenMulPairwiseAdd(kInt32Tag, sum, hn::Set(kInt16Tag, 1)));
    }
    dots[i] = codes.value_step * hn::ReduceSum(kInt32Tag, total) + codes.refinement_bias;
  }
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(encode_residual_impl);
HWY_EXPORT(encode_query_impl);
HWY_EXPORT(multiply_refinements_impl);

namespace search::ivf {

void encode_residual(const CodeLayout& layout, const float* residual, const float* centroid,
                     float score_offset, size_t lane, uint8_t* block, uint8_t* refinements) {
  HWY_DYNAMIC_DISPATCH(encode_residual_impl)(layout, residual, centroid, score_offset, lane, block,
                                             refinements);
}

void clear_lane(const CodeLayout& layout, size_t lane, uint8_t* block, uint8_t* refinements) {
  auto& header = *reinterpret_cast<BlockHeader*>(block);
  header.offsets[lane] = -HUGE_VALF;
  header.factors[lane] = 0;
  uint8_t* signs = block + sizeof(BlockHeader) + CodeLayout::get_sign_byte(lane);
  for (size_t group = 0; group < layout.group_count; ++group)
    signs[group * 16] &= ~(0xF << CodeLayout::get_sign_shift(lane));
  std::fill_n(refinements, layout.group_count, 0);
}

void encode_query(const CodeLayout& layout, const float* query, QueryCodes& codes) {
  HWY_DYNAMIC_DISPATCH(encode_query_impl)(layout, query, codes);
}

void multiply_refinements(const CodeLayout& layout, const QueryCodes& codes,
                          const uint8_t* refinements, const uint32_t* slots, size_t count,
                          float* dots) {
  HWY_DYNAMIC_DISPATCH(multiply_refinements_impl)(layout, codes, refinements, slots, count, dots);
}

}  // namespace search::ivf
}  // namespace gnomon
#endif
