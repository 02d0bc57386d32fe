#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "collection/storage.h"
#include "collection/writer.h"
#include "documents/structure.h"

namespace gnomon::collection {

/// Converts the progress of a batch's passages to that of `total_count` documents, of which the
/// batch has `batch_count`. `on_progress` must outlive the result.
Progress scale_progress(const Progress& on_progress, size_t completed_count, size_t batch_count,
                        size_t total_count);

/// Documents that are split and embedded outside any transaction, and then written in one. A
/// passage whose text is already in the collection reuses the stored vector.
class DocumentBatch {
 public:
  struct Entry {
    Document document;
    /// Cleared once the document is split.
    std::optional<documents::DocumentStructure> structure = {};
    /// Unset if the document has no `structure`, and the stored one has the same text.
    std::optional<std::vector<EmbeddedPassage>> passages = {};

    RowId write(Writer& writer, const Origin& origin, UpdateReport& report) const {
      return writer.put_document(document, origin, passages ? &*passages : nullptr, report);
    }
  };

  enum class EmbeddingMode {
    kBeforeCommit,
    /// New passages are committed as pending. The model is verified first.
    kAfterCommit,
    /// As kAfterCommit, but only the tokenizer is loaded.
    kDeferred,
  };

  /// With `retains_replaced_vectors`, later batches can reuse the vectors that earlier ones
  /// replaced, as when records move to later lines.
  DocumentBatch(Storage& storage, std::stop_token stop, bool retains_replaced_vectors,
                EmbeddingMode embedding_mode = EmbeddingMode::kBeforeCommit)
      : storage_(storage),
        stop_(std::move(stop)),
        retains_replaced_vectors_(retains_replaced_vectors),
        embedding_mode_(embedding_mode) {}

  void add_documents(std::vector<Entry> entries);
  /// Embeds the passages that have no vector. `on_progress` counts those passages.
  void embed_passages(const Progress& on_progress);
  /// Runs `operation`, which writes the entries, in a write transaction. Then adds its counts to
  /// `report` and clears the batch. `operation` runs again if another writer has changed one of the
  /// documents.
  Commit commit(Clock::duration timeout, FunctionRef<void(Writer&, UpdateReport&)> operation,
                UpdateReport& report);

  const std::vector<Entry>& entries() const { return entries_; }
  /// Bytes of text that `embed_passages` would embed.
  size_t unembedded_size() const { return unembedded_size_; }
  /// An estimate of the bytes that the batch holds.
  size_t memory_size() const { return memory_size_; }

 private:
  void split_documents(std::span<const size_t> indices);
  void retain_vectors(sqlite::Database& database, const StoredDocument& document);
  bool find_vector(sqlite::Database& database, EmbeddedPassage& passage);

  Storage& storage_;
  std::stop_token stop_;
  bool retains_replaced_vectors_;
  EmbeddingMode embedding_mode_;
  std::vector<Entry> entries_;
  /// Each points into the `passages` of an entry.
  std::vector<EmbeddedPassage*> unembedded_passages_;
  size_t unembedded_size_ = 0;
  size_t memory_size_ = 0;
  size_t embedded_count_ = 0;
  /// Keyed by embedding input.
  std::unordered_map<std::string, std::vector<float>> replaced_vectors_;
};

}  // namespace gnomon::collection
