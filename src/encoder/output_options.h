#pragma once

#include <cmath>
#include <cstddef>

#include "core/host_device.h"

namespace gnomon::encoder {

/// The last steps of a vector, on any device.
struct OutputOptions {
  /// Whether to L2-normalize the whole vector.
  bool normalize;
  /// The number of leading values to keep.
  size_t dimension;
  /// Whether to L2-normalize those values.
  bool normalize_truncated;
};

/// Applies `options` in place to a vector of `size` values. `vector.sum_squares(count)` returns a
/// double, and `vector.scale(count, factor)` multiplies; both apply to the first `count` values. A
/// zero vector stays zero.
template <class Vector>
GNOMON_HOST_DEVICE void truncate_and_normalize(const Vector& vector, size_t size,
                                               const OutputOptions& options) {
  const auto normalize_prefix = [&](size_t count) {
    vector.scale(count, 1 / fmax(sqrt(vector.sum_squares(count)), 1e-12));
  };
  if (options.normalize) normalize_prefix(size);
  if (options.normalize_truncated) normalize_prefix(options.dimension);
}

}  // namespace gnomon::encoder
