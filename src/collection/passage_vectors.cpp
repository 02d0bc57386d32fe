#include "collection/passage_vectors.h"

#include "core/bytes.h"
#include "documents/splitter.h"

namespace gnomon::collection {

int64_t hash_passage(const Passage& passage) {
  return static_cast<int64_t>(hash_bytes(documents::format_embedding_input(passage)));
}

std::vector<float> find_stored_vector(sqlite::Database& database, const Passage& passage,
                                      size_t dimension) {
  auto row = database.query(
      "SELECT vector FROM vectors CROSS JOIN passages USING (key) WHERE text_hash = ? "
      "AND text = ? AND coalesce(heading, '') = ?",
      {hash_passage(passage), passage.text, passage.heading});
  if (!row.next()) return {};
  std::vector<float> vector(dimension);
  copy_vector(database, row.get_bytes(0), vector);
  return vector;
}

void compute_passage_vectors(const CollectionEmbedder& model,
                             std::span<EmbeddedPassage* const> passages,
                             const std::stop_token& stop, const Progress& on_progress) {
  if (passages.empty()) return;
  std::vector<std::string> inputs;
  inputs.reserve(passages.size());
  for (const EmbeddedPassage* passage : passages)
    inputs.push_back(documents::format_embedding_input(passage->passage));
  const std::vector<std::string_view> texts(inputs.begin(), inputs.end());
  const Matrix vectors =
      model.get_embedder().embed_document(texts, {.stop = stop, .on_progress = on_progress});
  for (size_t row = 0; row < texts.size(); ++row)
    passages[row]->vector.assign(vectors.row(row).begin(), vectors.row(row).end());
}

}  // namespace gnomon::collection
