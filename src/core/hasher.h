#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace gnomon {

/// Incremental XXH3-64: equals `hash_bytes` of the concatenated inputs. It uses AVX2 where
/// available, so it is also faster than `hash_bytes` for inputs of a few kilobytes or more.
class Hasher {
 public:
  explicit Hasher(uint64_t seed = 0);

  Hasher& update(std::string_view bytes);
  uint64_t get_digest() const;

 private:
  /// Storage for an XXH3_state_t, whose header is too large to include here.
  alignas(64) std::byte state_[576];
};

}  // namespace gnomon
