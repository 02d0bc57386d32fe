#pragma once

#include <span>
#include <vector>

#include "collection/stored_documents.h"

/// Vectors that the caller supplies instead of the model. Their `vectors.text_hash` is a hash of
/// the vector itself, which marks them, and keeps them from being reused for an equal text.
namespace gnomon::collection {

int64_t hash_supplied_vector(std::span<const float> vector);

/// Returns an empty vector unless the caller supplied the document's vector.
std::vector<float> read_supplied_vector(sqlite::Database& database, const StoredDocument& document);

/// Rejects a dimension that no index supports, and NaN or infinity. `name` is the parameter's name.
void validate_vectors(MatrixView vectors, std::string_view name);

}  // namespace gnomon::collection
