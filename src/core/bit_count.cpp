#include "core/bit_count.h"

#include <bit>

namespace gnomon {

size_t count_set_bits(std::span<const uint64_t> words) {
  const auto sum_popcounts = [&] {
    size_t count = 0;
    for (const uint64_t word : words) count += std::popcount(word);
    return count;
  };
#ifdef __x86_64__
  if (__builtin_cpu_supports("popcnt"))
    return [&]() __attribute__((target("popcnt"), flatten)) { return sum_popcounts(); }();
#endif
  return sum_popcounts();
}

}  // namespace gnomon
