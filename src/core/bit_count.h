#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gnomon {

/// Uses the CPU's popcount instruction, which code built for baseline x86-64 cannot.
size_t count_set_bits(std::span<const uint64_t> words);

}  // namespace gnomon
