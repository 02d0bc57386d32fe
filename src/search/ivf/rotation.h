#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gnomon::search::ivf {

/// A fixed pseudo-random orthogonal transform, after which a vector's coordinates are close to
/// independent and normal. Saved codes depend on it.
class Rotation {
 public:
  /// `size` must be a multiple of 128.
  explicit Rotation(size_t size);

  /// `vector` has up to `size` values, and is padded with zeros. `output` is [size].
  void apply(std::span<const float> vector, float* output) const;

 private:
  static constexpr size_t kRoundCount = 3;

  size_t size_;
  /// Both are [kRoundCount, size].
  std::vector<uint32_t> permutations_;
  std::vector<float> signs_;
};

}  // namespace gnomon::search::ivf
