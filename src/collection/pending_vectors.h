#pragma once

#include "collection/storage.h"

/// A pending passage is committed with its text and keywords, and has no vector yet.
namespace gnomon::collection {

struct EmbeddingCounts {
  /// Passages that the model embedded.
  size_t embedded_count = 0;
  /// Passages that got the stored vector of the same text.
  size_t reused_count = 0;
};

/// Gives every pending passage a vector, in several transactions. It holds no lock while it embeds,
/// and loads the model only if a text has no stored vector. `on_progress` counts passages.
EmbeddingCounts embed_all_pending_passages(Storage& storage, const std::stop_token& stop,
                                           const Progress& on_progress);
/// As above, for the `max_count` most recently added pending passages. Returns the number that got
/// a vector. Only `options.stop` and `options.on_progress` apply.
size_t embed_pending_passages(Storage& storage, const UpdateOptions& options,
                              size_t max_count = kNoLimit);

size_t count_pending_passages(sqlite::Database& database);
size_t count_pending_passages(Storage& storage);
/// Returns the total size of their text in bytes.
size_t get_pending_text_size(Storage& storage);

}  // namespace gnomon::collection
