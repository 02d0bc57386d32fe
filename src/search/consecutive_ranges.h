#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gnomon::search {

/// Splits `indices` into ranges of consecutive values, and calls `visit(range)` for each. No range
/// crosses a multiple of `alignment`, which therefore limits its length.
template <class Visitor>
void for_each_consecutive_range(std::span<const uint32_t> indices, size_t alignment,
                                const Visitor& visit) {
  while (!indices.empty()) {
    size_t length = 1;
    while (length < indices.size() && indices[length] == indices[0] + length &&
           indices[length] % alignment != 0) {
      ++length;
    }
    visit(indices.first(length));
    indices = indices.subspan(length);
  }
}

}  // namespace gnomon::search
