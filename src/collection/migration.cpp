#include "collection/migration.h"

#include <map>

#include "collection/moved_files.h"
#include "collection/record_fields.h"
#include "collection/writer.h"
#include "formats/json.h"
#include "gnomon/text_reader.h"

namespace gnomon::collection {
namespace {

constexpr const char* kRenameTables = R"(
DROP TABLE words;
DROP TABLE removals;
DROP INDEX documents_by_file;
ALTER TABLE files RENAME TO files_v1;
ALTER TABLE documents RENAME TO documents_v1;
ALTER TABLE passages RENAME TO passages_v1;
DELETE FROM settings WHERE key IN ('cache', 'cached_passages');
)";

/// In version 1, `files.stamp` of a JSON Lines file ends with `"ID_FIELD" ["TEXT_FIELD", ...]`.
std::string parse_version_1_fields(std::string_view stamp) try {
  const size_t start = stamp.find('"');
  const size_t separator = stamp.find("\" [");
  if (separator == stamp.npos) return std::string(kUnknownRecordFields);
  const JsonDocument id_field(stamp.substr(start, separator + 1 - start), "stamp");
  documents::ReadOptions fields;
  if (!id_field.root().string().empty()) fields.id_field = id_field.root().string();
  const JsonDocument text_fields(stamp.substr(separator + 2), "stamp");
  for (const Json field : text_fields.root()) fields.text_fields.emplace_back(field.string());
  // Version 1 also stored the default.
  if (fields.text_fields == std::vector<std::string>{"text"}) fields.text_fields.clear();
  return serialize_record_fields(fields);
} catch (const FormatError&) {
  return std::string(kUnknownRecordFields);
}

struct MigratedFile {
  int64_t key;
  std::string path;
};

/// Signatures get extractor version 0, so the next `index` applies this release's rules to every
/// file.
std::map<int64_t, MigratedFile> migrate_files(Writer& writer) {
  std::map<int64_t, MigratedFile> files;
  for (auto rows = writer.database().query("SELECT key, path, stamp FROM files_v1"); rows.next();) {
    const int64_t key = writer.register_file(rows.get_bytes(1));
    writer.database().run(
        "UPDATE files SET record_fields = ?, signature = coalesce('0 ' || nullif(?, ''), '') "
        "WHERE key = ?",
        {is_json_lines(rows.get_bytes(1)) ? parse_version_1_fields(rows.get_bytes(2)) : "",
         rows.get_bytes(2), key});
    files[rows.get_integer(0)] = {key, std::string(rows.get_bytes(1))};
  }
  return files;
}

std::vector<EmbeddedPassage> read_version_1_passages(sqlite::Database& database, int64_t document,
                                                     size_t dimension) {
  std::vector<EmbeddedPassage> passages;
  for (auto rows = database.query("SELECT text, first_line, last_line, vector FROM passages_v1 "
                                  "WHERE document = ? ORDER BY key",
                                  {document});
       rows.next();) {
    passages.push_back({{std::string(rows.get_bytes(0)), static_cast<size_t>(rows.get_integer(1)),
                         static_cast<size_t>(rows.get_integer(2))},
                        std::vector<float>(dimension)});
    copy_vector(database, rows.get_bytes(3), passages.back().vector);
  }
  return passages;
}

void migrate_document(Writer& writer, int64_t key, const std::map<int64_t, MigratedFile>& files,
                      size_t dimension) {
  sqlite::Database& database = writer.database();
  Document document;
  Origin origin;
  if (auto row = database.query(
          "SELECT id, text, metadata, file, line FROM documents_v1 WHERE key = ?", {key});
      row.next()) {
    document = {std::string(row.get_bytes(0)), std::string(row.get_bytes(1)),
                std::string(row.get_bytes(2))};
    if (const auto file = files.find(row.get_integer(3)); !row.is_null(3) && file != files.end()) {
      const auto line = row.get_nullable_integer(4);
      origin = {file->second.key, line, document.id == derive_id(file->second.path, line)};
    }
  }
  const std::vector<EmbeddedPassage> passages = read_version_1_passages(database, key, dimension);
  // Deleting first lets the copy reuse the pages.
  database.run("DELETE FROM passages_v1 WHERE document = ?", {key});
  database.run("DELETE FROM documents_v1 WHERE key = ?", {key});
  UpdateReport report;
  writer.put_document(document, origin, &passages, report);
  if (!origin.file) return;
  const auto hash = extend_content_hash(
      database.run("SELECT content_hash FROM files WHERE key = ?", {*origin.file}), document.text);
  database.run("UPDATE files SET content_hash = ? WHERE key = ?",
               {sqlite::to_nullable(hash), *origin.file});
}

}  // namespace

void migrate_version_1(Connection& connection, const VectorFormat& format, size_t thread_count) {
  sqlite::Database& database = connection.database();
  database.run_script(kRenameTables);
  create_tables(database);
  Writer writer(connection, format, thread_count, {});
  const auto files = migrate_files(writer);
  // Ties between hits are broken by passage key, so the order of the keys is kept.
  std::vector<int64_t> document_keys;
  for (auto rows =
           database.query("SELECT key FROM documents_v1 ORDER BY "
                          "(SELECT min(key) FROM passages_v1 WHERE document = documents_v1.key)");
       rows.next();) {
    document_keys.push_back(rows.get_integer(0));
  }
  for (const int64_t key : document_keys) migrate_document(writer, key, files, format.dimension);
  database.run_script("DROP TABLE passages_v1; DROP TABLE documents_v1; DROP TABLE files_v1");
  mark_files_checked(writer);
  writer.finish();
}

}  // namespace gnomon::collection
