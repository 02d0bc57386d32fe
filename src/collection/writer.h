#pragma once

#include <optional>
#include <vector>

#include "collection/segment_writer.h"
#include "collection/stored_documents.h"
#include "gnomon/collection.h"

namespace gnomon::collection {

struct EmbeddedPassage {
  Passage passage;
  /// If it is empty, the passage is stored as pending.
  std::vector<float> vector;
  /// Whether the caller supplied `vector`. The passage is then its document's only one.
  bool is_supplied = false;
};

/// Thrown by `Writer::put_document` when another writer has changed a document that was read as
/// unchanged.
struct StaleReadError : std::exception {};

/// Changes documents within one write transaction.
class Writer {
 public:
  Writer(Connection& connection, const VectorFormat& format, size_t thread_count,
         const std::stop_token& stop);

  /// Adds or replaces a document, counts that in `report`, and returns its key. `passages` may be
  /// null if the stored document has the same text, whose passages then stay.
  RowId put_document(const Document& document, const Origin& origin,
                     const std::vector<EmbeddedPassage>* passages, UpdateReport& report);
  void remove_document(RowId key);
  /// As `remove_document`, and makes the next `index` read the document's file again.
  void remove_and_invalidate_file(RowId key);
  /// Stores the vector of a pending passage. Does nothing if the passage has been removed or
  /// embedded, or has another `text_hash` because the database was replaced.
  void complete_passage(RowId key, int64_t text_hash, std::span<const float> vector);
  /// Keeps the text and the passages. Returns whether the metadata changed.
  bool update_document(const StoredDocument& stored, const Document& document,
                       const Origin& origin);
  /// Returns the key of the file's row, which it adds if there is none.
  int64_t register_file(const std::filesystem::path& path);
  /// May change the key of the file's document.
  void set_file_source(int64_t file, int64_t source);
  std::vector<RowId> list_documents(int64_t file);
  /// Removes the file's row and its documents, and returns the document count.
  size_t remove_file(int64_t file);
  /// Makes the next `index` read the file, whose documents no longer match it.
  void invalidate_file(std::optional<int64_t> file);
  /// Must precede the commit. Returns the state after it.
  Commit finish();

  Connection& connection() { return connection_; }
  sqlite::Database& database() { return database_; }
  SegmentWriter& segment_writer() { return segment_writer_; }

 private:
  RowId insert_document(const Document& document, const Origin& origin,
                        const std::vector<EmbeddedPassage>& passages);
  /// Moves a document and its passages to new keys, so that they are indexed again, and returns the
  /// first of them.
  RowId reassign_keys(RowId key);
  bool has_passages(const StoredDocument& stored, const std::vector<EmbeddedPassage>& passages);
  void insert_metadata_values(RowId key, int64_t passage_count, std::string_view metadata);
  void delete_metadata_values(RowId key, std::string_view metadata);

  Connection& connection_;
  sqlite::Database& database_;
  std::stop_token stop_;
  int64_t initial_change_count_;
  Commit commit_;
  SegmentWriter segment_writer_;
};

}  // namespace gnomon::collection
