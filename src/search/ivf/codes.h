#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "core/arithmetic.h"

/// Three-bit codes of a row's rotated residual r from its list's centroid c, after RaBitQ.
///
/// Coordinate i is quantized as scale * (2 b[i] + e[i]), with a sign b[i] of -1 or 1 and a
/// refinement e[i] from -1.5 to 1.5. Both 2 scale b and scale (2 b + e) are unbiased estimates of
/// r. So for a query p, these estimate the score p.(c + r) - |c + r|^2 / 2 + row_bias:
///   coarse  = (p.c - |c|^2 / 2) + offset + 2 scale p.b
///   refined = coarse + refinement_offset + scale p.e
/// The offsets include -c.(estimate of r), so the errors are in proportion to |p - c|, not |p|.
namespace gnomon::search::ivf {

/// The variances of those errors, in units of (scale |p - c|)^2.
inline constexpr float kCoarseErrorVariance = 1.454F;
inline constexpr float kRefinedErrorVariance = 0.1F;

/// The signs of kBlockRowCount rows are interleaved in a block, for table lookups in SIMD
/// registers.
inline constexpr size_t kBlockRowCount = 32;
/// In each span of this many groups, the table entries of the even groups can be summed in a byte,
/// as can those of the odd groups.
inline constexpr size_t kSpanGroupCount = 32;
/// A row's sum of table entries must fit in 16 bits.
inline constexpr size_t kMaxDimension = 8192;

/// `factors` is an element of BlockHeader::factors.
inline float decode_scale(uint32_t factors) { return std::bit_cast<float>(factors & 0xFFFF0000); }
inline float decode_refinement_offset(uint32_t factors) {
  return std::bit_cast<float>(factors << 16);
}

/// The start of a block. The signs follow, as [group, 16] bytes.
struct BlockHeader {
  /// Minus infinity for an unused slot.
  float offsets[kBlockRowCount];
  /// Two bfloat16 values: the scale in the high half, and the refinement offset in the low half.
  uint32_t factors[kBlockRowCount];
};

/// Group g consists of coordinates g + j * group_count, for j below 4. A row has one nibble of
/// signs and one byte of refinements for each group.
struct CodeLayout {
  explicit CodeLayout(size_t dimension)
      : padded_dimension(round_up(dimension, 4 * kSpanGroupCount)),
        group_count(padded_dimension / 4),
        block_size(sizeof(BlockHeader) + 16 * group_count) {}

  /// Where a lane's signs are in each group's 16 bytes. Even bytes come first, since that is the
  /// order in which the scan widens its sums.
  static size_t get_sign_byte(size_t lane) { return lane % 8 * 2 + lane / 8 % 2; }
  static size_t get_sign_shift(size_t lane) { return lane / 16 * 4; }

  size_t padded_dimension;
  size_t group_count;
  /// In bytes.
  size_t block_size;
};

/// Writes one lane of `block`, whose signs must be zero, and `refinements`, [group_count].
/// `residual` and `centroid` are rotated. `score_offset` is row_bias - |r|^2 / 2.
void encode_residual(const CodeLayout& layout, const float* residual, const float* centroid,
                     float score_offset, size_t lane, uint8_t* block, uint8_t* refinements);
/// Zeroes what `encode_residual` wrote, and marks the lane as unused.
void clear_lane(const CodeLayout& layout, size_t lane, uint8_t* block, uint8_t* refinements);

inline void prefetch_bytes(const void* address, size_t size) {
  for (size_t offset = 0; offset < size; offset += 64)
    __builtin_prefetch(static_cast<const char*>(address) + offset);
}

/// A rotated query p, quantized for dot products with the codes.
struct QueryCodes {
  /// [group_count, 16]: p.b = table_step * (sum of a row's entries) + table_bias.
  uint8_t* tables;
  /// [padded_dimension]: p.e = value_step * (dot product with the row's codes) + refinement_bias.
  int8_t* values;
  float table_step;
  float table_bias;
  float value_step;
  float refinement_bias;
};

/// Fills the arrays and the other fields of `codes`.
void encode_query(const CodeLayout& layout, const float* query, QueryCodes& codes);

/// Sets `dots[i]` to p.e for row `slots[i]` of `refinements`, which is [slot, group_count].
void multiply_refinements(const CodeLayout& layout, const QueryCodes& codes,
                          const uint8_t* refinements, const uint32_t* slots, size_t count,
                          float* dots);

}  // namespace gnomon::search::ivf
