#pragma once

#include <cstdint>

#include "core/host_device.h"
#include "gnomon/index.h"

namespace gnomon::search {

/// Maps a float to an unsigned integer with the same ordering, as in a radix sort.
GNOMON_HOST_DEVICE inline uint32_t to_ordered_bits(float value) {
  uint32_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits ^ ((bits >> 31) != 0 ? ~0U : 1U << 31);
}

GNOMON_HOST_DEVICE inline float from_ordered_bits(uint32_t bits) {
  bits ^= (bits >> 31) != 0 ? 1U << 31 : ~0U;
  float value = 0;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

/// A score and an id, encoded as one 128-bit sort key. The better hit has the larger key: the
/// higher score, and then the lower id. The zero key is worse than any hit.
struct alignas(16) Hit {
  uint64_t low;
  uint64_t high;

  GNOMON_HOST_DEVICE static Hit encode(float score, RowId id) {
    return {static_cast<uint64_t>(id) ^ INT64_MAX, to_ordered_bits(score)};
  }
  GNOMON_HOST_DEVICE float score() const { return from_ordered_bits(static_cast<uint32_t>(high)); }
  GNOMON_HOST_DEVICE RowId id() const { return static_cast<RowId>(low ^ INT64_MAX); }
  GNOMON_HOST_DEVICE bool is_better_than(const Hit& other) const {
    return high > other.high || (high == other.high && low > other.low);
  }
};

}  // namespace gnomon::search
