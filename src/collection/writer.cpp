#include "collection/writer.h"

#include "collection/metadata_values.h"
#include "collection/passage_vectors.h"
#include "collection/supplied_vectors.h"
#include "core/bytes.h"
#include "core/cancellation.h"
#include "core/errors.h"

namespace gnomon::collection {
namespace {

using sqlite::Blob;
using sqlite::to_nullable;

sqlite::Value to_stored_id(const Document& document, const Origin& origin) {
  return origin.has_derived_id ? sqlite::Value() : sqlite::Value(document.id);
}

/// Returns the file whose path is among the document's terms.
std::optional<int64_t> get_whole_file(const Origin& origin) {
  return origin.line ? std::nullopt : origin.file;
}

std::span<const float> get_supplied_vector(const std::vector<EmbeddedPassage>* passages) {
  if (passages == nullptr || passages->empty() || !passages->front().is_supplied) return {};
  return passages->front().vector;
}

}  // namespace

Writer::Writer(Connection& connection, const VectorFormat& format, size_t thread_count,
               const std::stop_token& stop)
    : connection_(connection),
      database_(connection.database()),
      stop_(stop),
      initial_change_count_(database_.get_change_count()),
      commit_(read_last_commit(database_)),
      segment_writer_(connection, format, thread_count, stop) {
  ++commit_.generation;
  write_setting(database_, "directory", connection.get_path_codec().base_directory().native());
}

RowId Writer::put_document(const Document& document, const Origin& origin,
                           const std::vector<EmbeddedPassage>* passages, UpdateReport& report) {
  check_cancellation(stop_);
  auto stored = find_document(connection_, document.id);
  if (stored && !origin.file) invalidate_file(stored->origin.file);
  if (stored && has_text(connection_, *stored, document.text) &&
      (passages == nullptr || has_passages(*stored, *passages)) &&
      std::ranges::equal(read_supplied_vector(database_, *stored), get_supplied_vector(passages))) {
    if (get_whole_file(stored->origin) != get_whole_file(origin))
      stored->key = reassign_keys(stored->key);
    ++(update_document(*stored, document, origin) ? report.changed : report.unchanged);
    return stored->key;
  }
  if (passages == nullptr) throw StaleReadError();
  ++(stored ? report.changed : report.added);
  if (stored) remove_document(stored->key);
  return insert_document(document, origin, *passages);
}

RowId Writer::insert_document(const Document& document, const Origin& origin,
                              const std::vector<EmbeddedPassage>& passages) {
  const RowId key = commit_.next_key;
  const int64_t passage_count = std::ssize(passages);
  commit_.next_key = get_document_keys(key, passage_count).end;
  ++commit_.document_count;
  database_.run(
      "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
      {key, passage_count, commit_.generation, to_nullable(origin.file), to_nullable(origin.line),
       to_stored_id(document, origin), document.metadata, document.text});
  insert_metadata_values(key, passage_count, document.metadata);
  for (RowId passage_key = key; const auto& [passage, vector, is_supplied] : passages) {
    database_.run("INSERT INTO passages VALUES (?, ?, ?, ?, nullif(?, 0), nullif(?, ''), ?)",
                  {passage_key, key, static_cast<int64_t>(passage.first_line),
                   static_cast<int64_t>(passage.last_line), static_cast<int64_t>(passage.page),
                   passage.heading, passage.text});
    if (vector.empty()) {
      database_.run("INSERT INTO pending_passages VALUES (?, ?)",
                    {passage_key++, hash_passage(passage)});
    } else {
      database_.run(
          "INSERT INTO vectors VALUES (?, ?, ?)",
          {passage_key++, is_supplied ? hash_supplied_vector(vector) : hash_passage(passage),
           Blob{view_bytes(vector)}});
    }
  }
  return key;
}

void Writer::complete_passage(RowId key, int64_t text_hash, std::span<const float> vector) {
  check_cancellation(stop_);
  if (database_.run("SELECT text_hash FROM pending_passages WHERE key = ?", {key}) != text_hash)
    return;
  database_.run("DELETE FROM pending_passages WHERE key = ?", {key});
  database_.run("INSERT INTO vectors VALUES (?, ?, ?)", {key, text_hash, Blob{view_bytes(vector)}});
  segment_writer_.record_new_vector(key);
}

RowId Writer::reassign_keys(RowId key) {
  const RowId new_key = commit_.next_key;
  int64_t passage_count = 0;
  if (auto row =
          database_.query("SELECT passage_count, metadata FROM documents WHERE key = ?", {key});
      row.next()) {
    passage_count = row.get_integer(0);
    delete_metadata_values(key, row.get_bytes(1));
    insert_metadata_values(new_key, passage_count, row.get_bytes(1));
  }
  commit_.next_key = get_document_keys(new_key, passage_count).end;
  segment_writer_.record_removal({key, key + passage_count}, commit_.generation);
  database_.run("UPDATE documents SET key = ?, generation = ? WHERE key = ?",
                {new_key, commit_.generation, key});
  for (RowId offset = 0; offset < passage_count; ++offset) {
    database_.run("UPDATE passages SET key = ?, document = ? WHERE key = ?",
                  {new_key + offset, new_key, key + offset});
    database_.run("UPDATE vectors SET key = ? WHERE key = ?", {new_key + offset, key + offset});
    database_.run("UPDATE pending_passages SET key = ? WHERE key = ?",
                  {new_key + offset, key + offset});
  }
  return new_key;
}

bool Writer::has_passages(const StoredDocument& stored,
                          const std::vector<EmbeddedPassage>& passages) {
  if (stored.passage_count != std::ssize(passages)) return false;
  auto rows = database_.query(
      "SELECT text, first_line, last_line, page, heading FROM passages WHERE key >= ? ORDER BY key",
      {stored.key});
  return std::ranges::all_of(passages, [&](const EmbeddedPassage& expected) {
    return rows.next() && read_passage(rows, 0) == expected.passage;
  });
}

bool Writer::update_document(const StoredDocument& stored, const Document& document,
                             const Origin& origin) {
  std::string stored_metadata;
  if (auto row = database_.query("SELECT metadata FROM documents WHERE key = ?", {stored.key});
      row.next()) {
    stored_metadata = row.get_bytes(0);
  }
  const bool has_new_metadata = stored_metadata != document.metadata;
  if (has_new_metadata) {
    delete_metadata_values(stored.key, stored_metadata);
    insert_metadata_values(stored.key, stored.passage_count, document.metadata);
  }
  if (has_new_metadata || stored.origin != origin) {
    database_.run(
        "UPDATE documents SET generation = ?, file = ?, line = ?, id = ?, metadata = ? "
        "WHERE key = ?",
        {commit_.generation, to_nullable(origin.file), to_nullable(origin.line),
         to_stored_id(document, origin), document.metadata, stored.key});
  }
  return has_new_metadata;
}

void Writer::remove_document(RowId key) {
  check_cancellation(stop_);
  KeyRange passage_keys{key, key};
  if (auto row =
          database_.query("SELECT passage_count, metadata FROM documents WHERE key = ?", {key});
      row.next()) {
    passage_keys.end += row.get_integer(0);
    delete_metadata_values(key, row.get_bytes(1));
    --commit_.document_count;
  }
  segment_writer_.record_removal(passage_keys, commit_.generation);
  database_.run("DELETE FROM documents WHERE key = ?", {key});
  for (RowId passage_key = key; passage_key < passage_keys.end; ++passage_key) {
    database_.run("DELETE FROM passages WHERE key = ?", {passage_key});
    database_.run("DELETE FROM vectors WHERE key = ?", {passage_key});
    database_.run("DELETE FROM pending_passages WHERE key = ?", {passage_key});
  }
}

void Writer::remove_and_invalidate_file(RowId key) {
  invalidate_file(database_.run("SELECT file FROM documents WHERE key = ?", {key}));
  remove_document(key);
}

void Writer::insert_metadata_values(RowId key, int64_t passage_count, std::string_view metadata) {
  for (const auto& [field, value] : flatten_metadata(metadata)) {
    database_.run("INSERT INTO metadata_values VALUES (?, ?, ?, ?)",
                  {Blob{field}, Blob{value}, key, passage_count});
  }
}

void Writer::delete_metadata_values(RowId key, std::string_view metadata) {
  for (const auto& [field, value] : flatten_metadata(metadata)) {
    database_.run("DELETE FROM metadata_values WHERE field = ? AND value = ? AND document = ?",
                  {Blob{field}, Blob{value}, key});
  }
}

int64_t Writer::register_file(const std::filesystem::path& path) {
  if (const auto key = find_file(connection_, path)) return *key;
  return *database_.run("INSERT INTO files (path) VALUES (?) RETURNING key",
                        {connection_.get_path_codec().encode(path)});
}

void Writer::set_file_source(int64_t file, int64_t source) {
  if (database_.run("SELECT source FROM files WHERE key = ?", {file}) == source) return;
  if (const auto key =
          database_.run("SELECT key FROM documents WHERE file = ? AND line IS NULL", {file}))
    reassign_keys(*key);
  database_.run("UPDATE files SET source = ? WHERE key = ?", {source, file});
}

std::vector<RowId> Writer::list_documents(int64_t file) {
  std::vector<RowId> keys;
  for (auto rows = database_.query("SELECT key FROM documents WHERE file = ?", {file});
       rows.next();)
    keys.push_back(rows.get_integer(0));
  return keys;
}

size_t Writer::remove_file(int64_t file) {
  const std::vector<RowId> keys = list_documents(file);
  for (const RowId key : keys) remove_document(key);
  database_.run("DELETE FROM files WHERE key = ?", {file});
  return keys.size();
}

void Writer::invalidate_file(std::optional<int64_t> file) {
  if (file)
    database_.run(
        "UPDATE files SET signature = '0' || substr(signature, instr(signature, ' ')) "
        "WHERE key = ? AND signature GLOB '[1-9]*'",
        {*file});
}

Commit Writer::finish() {
  segment_writer_.finish(commit_);
  return database_.get_change_count() != initial_change_count_ ? append_commit(database_, commit_)
                                                               : read_last_commit(database_);
}

}  // namespace gnomon::collection
