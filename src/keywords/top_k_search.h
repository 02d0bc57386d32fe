#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "keywords/bm25.h"
#include "search/hit.h"

namespace gnomon::keywords {

struct KeyFilter {
  /// Unset allows every key.
  std::optional<IdBitmap> allowed_keys;
  IdBitmap removed_keys;
};

/// Returns the exact top `k` by BM25 among the passages that contain a query term and pass
/// `filter`. The result does not depend on the segmentation or on `thread_count`.
std::vector<search::Hit> search_top_k(std::span<const SegmentPostings> segments, size_t k,
                                      const KeyFilter& filter, size_t thread_count,
                                      const std::stop_token& stop);

}  // namespace gnomon::keywords
