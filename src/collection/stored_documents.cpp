#include "collection/stored_documents.h"

#include <fmt/format.h>

#include <charconv>

#include "core/errors.h"
#include "documents/extractor.h"

namespace gnomon::collection {
namespace {

StoredDocument read_stored_document(const sqlite::Rows& row) {
  return {row.get_integer(0),
          row.get_integer(1),
          {row.get_nullable_integer(2), row.get_nullable_integer(3), row.is_null(4)}};
}

std::optional<StoredDocument> to_stored_document(sqlite::Rows&& row) {
  return row.next() ? std::optional(read_stored_document(row)) : std::nullopt;
}

/// Advances to the document's row, whose first columns are id, file and line, and returns its id.
std::string fetch_document_id(Connection& connection, sqlite::Rows& row, RowId key) {
  if (!row.next()) {
    throw_error<FormatError>("{} is corrupt: document {} is missing",
                             connection.file().path().native(), key);
  }
  if (!row.is_null(0)) return std::string(row.get_bytes(0));
  return derive_id(read_file_path(connection, row.get_integer(1)), row.get_nullable_integer(2));
}

std::optional<StoredDocument> find_by_origin(Connection& connection, std::string_view path,
                                             std::optional<int64_t> line) {
  const auto file = find_file(connection, path);
  if (!file) return std::nullopt;
  return to_stored_document(
      connection.database().query("SELECT key, passage_count, file, line, id FROM documents "
                                  "WHERE file = ? AND line IS ? AND +id IS NULL",
                                  {*file, sqlite::to_nullable(line)}));
}

}  // namespace

std::string derive_id(const std::filesystem::path& path, std::optional<int64_t> line) {
  if (!line) return path;
  std::string id = fmt::format("{}:{}", path.native(), documents::get_record_line(*line));
  const uint32_t index = documents::get_index_in_line(*line);
  return index == 0 ? id : fmt::format("{}#{}", id, index + 1);
}

std::optional<int64_t> find_file(Connection& connection, const std::filesystem::path& path) {
  // A path was stored as absolute if the collection was elsewhere at the time.
  return connection.database().run("SELECT key FROM files WHERE path = ? OR path = ?",
                                   {connection.get_path_codec().encode(path), path.native()});
}

std::filesystem::path read_file_path(Connection& connection, int64_t file) {
  const PathCodec& codec = connection.get_path_codec();
  auto row = connection.database().query("SELECT path FROM files WHERE key = ?", {file});
  return codec.decode(row.next() ? row.get_bytes(0) : "");
}

std::optional<StoredDocument> find_document(Connection& connection, std::string_view id) {
  auto document = to_stored_document(connection.database().query(
      "SELECT key, passage_count, file, line, id FROM documents WHERE id = ?", {id}));
  if (document || !id.starts_with('/')) return document;
  document = find_by_origin(connection, id, std::nullopt);
  const size_t colon = id.rfind(':');
  if (document || colon == id.npos) return document;
  uint32_t line_number = 0, record_number = 1;
  const char* const id_end = id.data() + id.size();
  const char* const line_end = std::from_chars(id.data() + colon + 1, id_end, line_number).ptr;
  if (line_end != id_end) std::from_chars(line_end + 1, id_end, record_number);
  const int64_t line = documents::make_record_position(line_number, record_number - 1);
  const std::string_view path = id.substr(0, colon);
  return derive_id(path, line) == id ? find_by_origin(connection, path, line) : std::nullopt;
}

void for_each_document(Connection& connection, FunctionRef<void(const StoredDocument&)> visit) {
  for (auto rows = connection.database().query(
           "SELECT key, passage_count, file, line, id FROM documents ORDER BY key");
       rows.next();) {
    visit(read_stored_document(rows));
  }
}

std::string read_document_id(Connection& connection, RowId key) {
  auto row =
      connection.database().query("SELECT id, file, line FROM documents WHERE key = ?", {key});
  return fetch_document_id(connection, row, key);
}

Document read_document(Connection& connection, RowId key) {
  auto row = connection.database().query(
      "SELECT id, file, line, text, metadata FROM documents WHERE key = ?", {key});
  return {fetch_document_id(connection, row, key), std::string(row.get_bytes(3)),
          std::string(row.get_bytes(4))};
}

bool is_document_stale(Connection& connection, RowId key, StaleFileCache& stale_files) {
  auto row = connection.database().query(
      "SELECT path, signature, content_hash FROM documents JOIN files ON file = files.key "
      "WHERE documents.key = ?",
      {key});
  return row.next() && stale_files.is_stale(connection.get_path_codec().decode(row.get_bytes(0)),
                                            row.get_bytes(1), row.get_nullable_integer(2));
}

Passage read_passage(sqlite::Rows& row, int first_column) {
  const auto get_size = [&](int column) {
    return static_cast<size_t>(row.get_integer(first_column + column));
  };
  return {std::string(row.get_bytes(first_column)), get_size(1), get_size(2), get_size(3),
          std::string(row.get_bytes(first_column + 4))};
}

bool has_text(Connection& connection, const StoredDocument& document, std::string_view text) {
  auto row =
      connection.database().query("SELECT text FROM documents WHERE key = ?", {document.key});
  return row.next() && row.get_bytes(0) == text;
}

}  // namespace gnomon::collection
