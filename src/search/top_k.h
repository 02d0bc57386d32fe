#pragma once

#include <cstddef>
#include <span>

#include "search/hit.h"

namespace gnomon::search {

/// As std::nth_element: moves the k-th best hit to index k - 1, and the better ones before it.
void partition_top_k(std::span<Hit> hits, size_t k);
/// As std::partial_sort: moves up to `k` of the best hits to the front, best first, and returns
/// them.
std::span<Hit> sort_top_k(std::span<Hit> hits, size_t k);

}  // namespace gnomon::search
