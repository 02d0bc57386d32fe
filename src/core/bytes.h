#pragma once

#include <cstdint>
#include <ranges>
#include <span>
#include <string_view>

namespace gnomon {

template <std::ranges::contiguous_range Values>
std::string_view view_bytes(const Values& values) {
  return {reinterpret_cast<const char*>(std::ranges::data(values)), std::span(values).size_bytes()};
}

/// XXH3-64.
uint64_t hash_bytes(std::string_view bytes, uint64_t seed = 0);

}  // namespace gnomon
