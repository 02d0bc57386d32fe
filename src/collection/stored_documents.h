#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "collection/connection.h"
#include "collection/file_signature.h"
#include "core/function_ref.h"
#include "gnomon/collection.h"
#include "gnomon/passages.h"

/// Read-only lookups in the tables `documents` and `files`.
namespace gnomon::collection {

struct Origin {
  /// A key of `files`.
  std::optional<int64_t> file = {};
  /// The position of a record; see documents::make_record_position.
  std::optional<int64_t> line = {};
  /// Whether the id is "PATH" or "PATH:LINE". Such an id is not stored, so it follows its file.
  bool has_derived_id = false;
  bool operator==(const Origin&) const = default;
};

/// A document's passages have consecutive keys, starting at the document's key.
struct StoredDocument {
  RowId key;
  int64_t passage_count;
  Origin origin;
};

/// Returns "PATH:LINE" for a record, "PATH:LINE#N" for the Nth record of a line from N = 2, and
/// otherwise "PATH".
std::string derive_id(const std::filesystem::path& path, std::optional<int64_t> line);

std::optional<StoredDocument> find_document(Connection& connection, std::string_view id);
/// Visits the documents in key order.
void for_each_document(Connection& connection, FunctionRef<void(const StoredDocument&)> visit);
std::string read_document_id(Connection& connection, RowId key);
Document read_document(Connection& connection, RowId key);
/// Whether the document comes from a file that has changed since it was indexed.
bool is_document_stale(Connection& connection, RowId key, StaleFileCache& stale_files);
bool has_text(Connection& connection, const StoredDocument& document, std::string_view text);

/// Reads the columns text, first_line, last_line, page and heading, starting at `first_column`.
Passage read_passage(sqlite::Rows& row, int first_column);

/// Returns the key of the row in `files`.
std::optional<int64_t> find_file(Connection& connection, const std::filesystem::path& path);
std::filesystem::path read_file_path(Connection& connection, int64_t file);

}  // namespace gnomon::collection
