#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>

#include "search/top_k.h"

namespace gnomon::search {
namespace {

hwy::uint128_t* as_sort_keys(std::span<Hit> hits) {
  static_assert(sizeof(Hit) == sizeof(hwy::uint128_t));
  return reinterpret_cast<hwy::uint128_t*>(hits.data());
}

}  // namespace

void partition_top_k(std::span<Hit> hits, size_t k) {
  hwy::VQSelect(as_sort_keys(hits), hits.size(), k - 1, hwy::SortDescending());
}

std::span<Hit> sort_top_k(std::span<Hit> hits, size_t k) {
  // Sorting a few extra hits is faster than a selection.
  if (hits.size() > k + k / 4 + 8) {
    partition_top_k(hits, k);
    hits = hits.first(k);
  }
  hwy::VQSort(as_sort_keys(hits), hits.size(), hwy::SortDescending());
  return hits.first(std::min(k, hits.size()));
}

}  // namespace gnomon::search
