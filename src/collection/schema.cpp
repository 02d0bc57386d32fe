#include "collection/schema.h"

#include <random>

#include "core/errors.h"

namespace gnomon::collection {
namespace {

// The tables of version 2. Large columns come last, so that reading the others does not page them
// in.
constexpr const char* kCreateTables = R"(
CREATE TABLE IF NOT EXISTS settings (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE commits (
  generation INTEGER PRIMARY KEY,
  token INTEGER NOT NULL,
  next_key INTEGER NOT NULL,
  tail_key INTEGER NOT NULL,
  document_count INTEGER NOT NULL);
CREATE TABLE sources (
  key INTEGER PRIMARY KEY AUTOINCREMENT,
  path TEXT NOT NULL UNIQUE,
  identity TEXT NOT NULL,
  record_fields TEXT NOT NULL);
CREATE TABLE mount_points (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE files (
  key INTEGER PRIMARY KEY AUTOINCREMENT,
  path TEXT NOT NULL UNIQUE,
  source INTEGER,
  signature TEXT NOT NULL DEFAULT '',
  content_hash INTEGER,
  record_fields TEXT NOT NULL DEFAULT '');
CREATE TABLE documents (
  key INTEGER PRIMARY KEY,
  passage_count INTEGER NOT NULL,
  generation INTEGER NOT NULL,
  file INTEGER,
  line INTEGER,
  id TEXT UNIQUE,
  metadata TEXT NOT NULL,
  text TEXT NOT NULL);
CREATE INDEX documents_by_file ON documents (file, line, passage_count) WHERE file IS NOT NULL;
CREATE INDEX documents_by_generation ON documents (generation);
CREATE TABLE metadata_values (
  field BLOB,
  value BLOB,
  document INTEGER,
  passage_count INTEGER NOT NULL,
  PRIMARY KEY (field, value, document)) WITHOUT ROWID;
CREATE TABLE passages (
  key INTEGER PRIMARY KEY,
  document INTEGER NOT NULL,
  first_line INTEGER NOT NULL,
  last_line INTEGER NOT NULL,
  page INTEGER,
  heading TEXT,
  text TEXT NOT NULL);
CREATE TABLE vectors (key INTEGER PRIMARY KEY, text_hash INTEGER NOT NULL, vector BLOB NOT NULL);
CREATE INDEX vectors_by_text_hash ON vectors (text_hash);
CREATE TABLE segments (
  first_key INTEGER PRIMARY KEY,
  end_key INTEGER NOT NULL,
  row_count INTEGER NOT NULL,
  removed_count INTEGER NOT NULL,
  vector_file TEXT NOT NULL,
  vector_checksum TEXT NOT NULL,
  analyzer_version INTEGER NOT NULL);
CREATE TABLE postings (key INTEGER PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE removals (key INTEGER PRIMARY KEY, generation INTEGER NOT NULL);
CREATE INDEX removals_by_generation ON removals (generation);
)";

constexpr const char* kAddVersion3Tables = R"(
ALTER TABLE sources ADD COLUMN globs BLOB;
ALTER TABLE documents ADD COLUMN id_suffix TEXT AS (
  coalesce(':' || (line & 0xFFFFFFFF), '') || coalesce('#' || nullif((line >> 32) + 1, 1), ''));
CREATE INDEX documents_by_derived_id ON documents (file, id_suffix) WHERE id IS NULL;
CREATE TABLE pending_passages (key INTEGER PRIMARY KEY, text_hash INTEGER NOT NULL);
CREATE TABLE unsaved_vectors (key INTEGER PRIMARY KEY);
CREATE TABLE skipped_files (
  path TEXT PRIMARY KEY,
  cause TEXT NOT NULL,
  signature TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE removed_paths (path_hash INTEGER PRIMARY KEY);
CREATE TABLE removed_records (
  path_hash INTEGER,
  record_hash INTEGER,
  PRIMARY KEY (path_hash, record_hash)) WITHOUT ROWID;
)";

void add_version_3_tables(sqlite::Database& database) {
  database.run_script(kAddVersion3Tables);
  database.run_script(fmt::format("PRAGMA user_version = {}", kFormatVersion).c_str());
}

}  // namespace

int64_t read_format_version(sqlite::Database& database) {
  if (database.run("SELECT count(*) FROM sqlite_schema") == 0) return 0;
  if (const int64_t id = database.run("PRAGMA application_id").value_or(0); id != kApplicationId) {
    throw_error<FormatError>(
        "{} is another program's database, not a collection: application_id = {}; expected {}",
        database.path().native(), id, kApplicationId);
  }
  const int64_t version = database.run("PRAGMA user_version").value_or(0);
  if (version < 1 || version > kFormatVersion) {
    throw_error<FormatError>("{} has format version {}, but this release supports 1 to {}",
                             database.path().native(), version, kFormatVersion);
  }
  return version;
}

void create_tables(sqlite::Database& database) {
  database.run_script(fmt::format("PRAGMA application_id = {}", kApplicationId).c_str());
  database.run_script(kCreateTables);
  add_version_3_tables(database);
  append_commit(database, {});
}

void migrate_version_2(sqlite::Database& database) {
  add_version_3_tables(database);
  Commit commit = read_last_commit(database);
  ++commit.generation;
  append_commit(database, commit);
}

std::optional<std::string> read_setting(sqlite::Database& database, std::string_view key) {
  sqlite::Rows rows = database.query("SELECT value FROM settings WHERE key = ?", {key});
  if (!rows.next() || rows.is_null(0)) return std::nullopt;
  return std::string(rows.get_bytes(0));
}

void write_setting(sqlite::Database& database, std::string_view key, const sqlite::Value& value) {
  database.run(
      "INSERT INTO settings VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = ?2 "
      "WHERE value IS NOT ?2",
      {key, value});
}

Commit read_last_commit(sqlite::Database& database) {
  auto row = database.query("SELECT * FROM commits ORDER BY generation DESC LIMIT 1");
  if (!row.next())
    throw_error<FormatError>("{} is corrupt: table commits is empty", database.path().native());
  const Commit commit{row.get_integer(0), row.get_integer(1), row.get_integer(2),
                      row.get_integer(3), row.get_integer(4)};
  if (commit.tail_key < 0 || commit.tail_key > commit.next_key) {
    throw_error<FormatError>("{} is corrupt: commits.tail_key = {}; expected 0 to next_key = {}",
                             database.path().native(), commit.tail_key, commit.next_key);
  }
  return commit;
}

bool has_commit(sqlite::Database& database, const Commit& commit) {
  return database.run("SELECT token FROM commits WHERE generation = ?", {commit.generation}) ==
         commit.token;
}

Commit append_commit(sqlite::Database& database, Commit commit) {
  commit.token = static_cast<int64_t>(generate_random_bits());
  database.run(
      "INSERT INTO commits VALUES (?, ?, ?, ?, ?)",
      {commit.generation, commit.token, commit.next_key, commit.tail_key, commit.document_count});
  database.run("DELETE FROM commits WHERE generation <= ?",
               {commit.generation - kCommitHistorySize});
  return commit;
}

uint64_t generate_random_bits() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace gnomon::collection
