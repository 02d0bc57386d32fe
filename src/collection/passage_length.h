#pragma once

#include "gnomon/passages.h"

namespace gnomon::collection {

/// Returns the `max_length` argument of `split_passages` for a file search or a new collection. The
/// maximum length of a long-context model does not indicate a suitable passage length, so such a
/// model uses that of all-MiniLM-L6-v2.
inline size_t select_passage_length(const Embedder& embedder) {
  constexpr size_t kLongContextPassageLength = 256;
  return embedder.max_length() > kMaxPassageLength ? kLongContextPassageLength : kMaxPassageLength;
}

}  // namespace gnomon::collection
