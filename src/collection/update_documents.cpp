#include "collection/update_documents.h"

#include <simdutf.h>

#include <algorithm>
#include <unordered_set>

#include "collection/document_batch.h"
#include "collection/supplied_vectors.h"
#include "core/errors.h"
#include "formats/json.h"

namespace gnomon::collection {
namespace {

constexpr size_t kDocumentsPerLookup = 1024;
/// Bounds the embedder's output matrix.
constexpr size_t kMaxUnembeddedSize = size_t{8} << 20;

/// Returns a key that occurs twice in one object within `value`.
std::optional<std::string_view> find_duplicate_key(Json value) {
  const bool is_object = value.type() == Json::Type::kObject;
  if (!is_object && value.type() != Json::Type::kArray) return std::nullopt;
  std::vector<std::string_view> keys;
  for (const Json child : value) {
    if (const auto key = find_duplicate_key(child)) return key;
    if (is_object) keys.push_back(child.key());
  }
  std::ranges::sort(keys);
  const auto duplicate = std::ranges::adjacent_find(keys);
  return duplicate == keys.end() ? std::nullopt : std::optional(*duplicate);
}

/// Also normalizes the metadata's whitespace, so that an unchanged document compares equal.
Document validate_document(const Document& document, size_t index) {
  const auto check_document = [&](bool is_valid, std::string_view reason) {
    if (!is_valid) throw_error<InvalidArgument>("document {} {}", index, reason);
  };
  check_document(!document.id.empty(), "has an empty id");
  check_document(simdutf::validate_utf8(document.id), "has an id that is not valid UTF-8");
  check_document(simdutf::validate_utf8(document.text), "has text that is not valid UTF-8");
  const JsonDocument metadata(document.metadata, fmt::format("the metadata of document {}", index));
  check_document(metadata.root().type() == Json::Type::kObject,
                 "has metadata that is not a JSON object");
  if (const auto key = find_duplicate_key(metadata.root()))
    throw_error<InvalidArgument>("document {} has the metadata key {:?} twice", index, *key);
  return {document.id, document.text, metadata.root().dump()};
}

std::vector<Document> validate_documents(std::span<const Document> documents) {
  std::vector<Document> validated;
  validated.reserve(documents.size());
  std::unordered_set<std::string_view> ids;
  for (const Document& document : documents) {
    validated.push_back(validate_document(document, validated.size()));
    if (!ids.insert(document.id).second)
      throw_error<InvalidArgument>("id {:?} is given twice", document.id);
  }
  return validated;
}

EmbeddedPassage create_supplied_passage(const std::string& text, std::span<const float> vector) {
  const size_t line_count = 1 + std::ranges::count(text, '\n') - (text.ends_with('\n') ? 1 : 0);
  return {{text, 1, line_count}, {vector.begin(), vector.end()}, true};
}

}  // namespace

UpdateReport upsert_documents(Storage& storage, std::span<const Document> documents,
                              const UpdateOptions& options) {
  std::vector<std::vector<DocumentBatch::Entry>> chunks(
      ceil_div(documents.size(), kDocumentsPerLookup));
  for (size_t index = 0; Document& document : validate_documents(documents))
    chunks[index++ / kDocumentsPerLookup].push_back({std::move(document)});
  if (!documents.empty()) storage.bind_model();

  const Clock::time_point start = Clock::now();
  DocumentBatch batch(storage, options.stop, false);
  size_t completed_count = 0;
  for (std::vector<DocumentBatch::Entry>& chunk : chunks) {
    batch.add_documents(std::move(chunk));
    const size_t added_count = batch.entries().size();
    if (batch.unembedded_size() < kMaxUnembeddedSize && added_count < documents.size()) continue;
    batch.embed_passages(scale_progress(options.on_progress, completed_count,
                                        added_count - completed_count, documents.size()));
    completed_count = added_count;
  }
  UpdateReport report;
  // The timeout grows with the embedding time, since a failure would discard those vectors.
  batch.commit(
      storage.options().wait + (Clock::now() - start),
      [&](Writer& writer, UpdateReport& counts) {
        for (const DocumentBatch::Entry& entry : batch.entries()) entry.write(writer, {}, counts);
      },
      report);
  return report;
}

UpdateReport upsert_with_vectors(Storage& storage, std::span<const Document> documents,
                                 MatrixView vectors, const UpdateOptions& options) {
  if (documents.empty() && vectors.values().empty()) return {};
  if (vectors.rows() != documents.size()) {
    throw_error<InvalidArgument>("vectors has {} rows; expected one for each of {} documents",
                                 vectors.rows(), documents.size());
  }
  validate_vectors(vectors, "vectors");
  const std::vector<Document> validated = validate_documents(documents);
  check_cancellation(options.stop);
  if (options.on_progress) options.on_progress(0, documents.size());
  storage.bind_dimension(vectors.columns());
  storage.model().check_dimension(vectors, "vectors");
  UpdateReport report;
  storage.write({storage.options().wait, options.stop}, [&](Writer& writer) {
    std::vector<EmbeddedPassage> passages(1);
    for (size_t row = 0; const Document& document : validated) {
      passages[0] = create_supplied_passage(document.text, vectors.row(row++));
      writer.put_document(document, {}, &passages, report);
    }
  });
  if (options.on_progress) options.on_progress(documents.size(), documents.size());
  return report;
}

void update_metadata(Storage& storage, std::span<const std::string> ids,
                     std::span<const std::string> metadata) {
  if (metadata.size() != ids.size()) {
    throw_error<InvalidArgument>("metadata has {} elements; expected one for each of {} ids",
                                 metadata.size(), ids.size());
  }
  std::vector<Document> documents;
  documents.reserve(ids.size());
  for (size_t index = 0; index < ids.size(); ++index)
    documents.push_back({ids[index], "", metadata[index]});
  documents = validate_documents(documents);
  storage.write({storage.options().wait}, [&](Writer& writer) {
    for (const Document& document : documents) {
      check_cancellation();
      const auto stored = find_document(writer.connection(), document.id);
      if (!stored) throw_error<InvalidArgument>("no document has the id {:?}", document.id);
      if (stored->origin.file) {
        throw_error<InvalidArgument>(
            "document {:?} gets its metadata from {}; edit that file, or upsert the document",
            document.id, read_file_path(writer.connection(), *stored->origin.file).native());
      }
      writer.update_document(*stored, document, {});
    }
  });
}

size_t remove_documents(Storage& storage, std::span<const std::string> ids) {
  size_t removed_count = 0;
  storage.write({storage.options().wait}, [&](Writer& writer) {
    for (const std::string& id : ids) {
      const auto document = find_document(writer.connection(), id);
      if (!document) continue;
      writer.remove_and_invalidate_file(document->key);
      ++removed_count;
    }
  });
  return removed_count;
}

}  // namespace gnomon::collection
