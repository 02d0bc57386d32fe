#pragma once

#include <span>
#include <vector>

#include "collection/collection_embedder.h"
#include "collection/writer.h"

namespace gnomon::collection {

/// Returns the value of the column `text_hash`.
int64_t hash_passage(const Passage& passage);
/// Returns the vector of a stored passage with the same heading and text, or an empty vector.
std::vector<float> find_stored_vector(sqlite::Database& database, const Passage& passage,
                                      size_t dimension);
/// Sets the vector of each of `passages`. If there are none, it does not load the model.
void compute_passage_vectors(const CollectionEmbedder& model,
                             std::span<EmbeddedPassage* const> passages,
                             const std::stop_token& stop, const Progress& on_progress);

}  // namespace gnomon::collection
