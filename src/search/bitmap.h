#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/arithmetic.h"
#include "core/bit_count.h"

namespace gnomon::search {

/// One bit per row of a segment. Bits past `row_count` are zero.
struct Bitmap {
  Bitmap(size_t row_count, bool initial_value)
      : words(ceil_div(row_count, 64), initial_value ? ~uint64_t{0} : 0) {
    if (row_count % 64 != 0) words.back() >>= 64 - row_count % 64;
  }

  bool test(size_t row) const { return (words[row / 64] >> row % 64 & 1) != 0; }
  void flip(size_t row) { words[row / 64] ^= uint64_t{1} << row % 64; }
  size_t count() const { return count_set_bits(words); }

  std::vector<uint64_t> words;
};

}  // namespace gnomon::search
