#include "collection/supplied_vectors.h"

#include <algorithm>
#include <cmath>

#include "collection/segments.h"
#include "core/bytes.h"
#include "core/errors.h"

namespace gnomon::collection {

int64_t hash_supplied_vector(std::span<const float> vector) {
  // Texts are hashed with seed 0.
  constexpr uint64_t kSeed = 1;
  return static_cast<int64_t>(hash_bytes(view_bytes(vector), kSeed));
}

std::vector<float> read_supplied_vector(sqlite::Database& database,
                                        const StoredDocument& document) {
  if (document.origin.file || document.passage_count != 1) return {};
  auto row = database.query("SELECT text_hash, vector FROM vectors WHERE key = ?", {document.key});
  if (!row.next() || row.get_bytes(1).empty()) return {};
  std::vector<float> vector(row.get_bytes(1).size() / sizeof(float));
  copy_vector(database, row.get_bytes(1), vector);
  if (row.get_integer(0) != hash_supplied_vector(vector)) return {};
  return vector;
}

void validate_vectors(MatrixView vectors, std::string_view name) {
  if (vectors.columns() == 0 || vectors.columns() > Index::kMostColumns) {
    throw_error<InvalidArgument>("{} has dimension {}; expected 1 to {}", name, vectors.columns(),
                                 Index::kMostColumns);
  }
  for (size_t row = 0; row < vectors.rows(); ++row) {
    if (!std::ranges::all_of(vectors.row(row), [](float value) { return std::isfinite(value); }))
      throw_error<InvalidArgument>("row {} of {} contains NaN or infinity", row, name);
  }
}

}  // namespace gnomon::collection
