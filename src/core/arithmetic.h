#pragma once

#include <cstddef>
#include <limits>

namespace gnomon {

constexpr size_t ceil_div(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// Returns SIZE_MAX on overflow, so that a comparison with a limit fails.
constexpr size_t saturating_multiply(size_t a, size_t b) {
  size_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? std::numeric_limits<size_t>::max() : product;
}

}  // namespace gnomon
