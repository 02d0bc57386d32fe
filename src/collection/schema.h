#pragma once

#include <optional>
#include <string>

#include "formats/sqlite.h"
#include "gnomon/index.h"

/// The tables of a collection. docs/collection-format.md specifies them.
namespace gnomon::collection {

inline constexpr int64_t kApplicationId = 0x676E6F6D;  // "gnom"
inline constexpr int64_t kFormatVersion = 3;
/// The number of rows that `commits` keeps. A reader that is further behind reloads its caches.
inline constexpr int64_t kCommitHistorySize = 1024;

/// Returns 0 for an empty database. Rejects another program's database, and a later version.
int64_t read_format_version(sqlite::Database& database);
/// Creates the tables that do not exist, with an initial commit.
void create_tables(sqlite::Database& database);
/// Converts a collection of format version 2 within the caller's write transaction.
void migrate_version_2(sqlite::Database& database);

std::optional<std::string> read_setting(sqlite::Database& database, std::string_view key);
/// Changes no row if the setting already has this value.
void write_setting(sqlite::Database& database, std::string_view key, const sqlite::Value& value);

/// A row of `commits`: the state after one write transaction.
struct Commit {
  int64_t generation = 0;
  /// Random. It distinguishes equal generations of databases that were restored or replaced.
  int64_t token = 0;
  /// Keys of documents and passages are below this one, and are never reused.
  RowId next_key = 0;
  /// Passages from this key on are in no saved segment.
  RowId tail_key = 0;
  int64_t document_count = 0;
};
Commit read_last_commit(sqlite::Database& database);
/// Whether `commit` is among the rows of `commits`.
bool has_commit(sqlite::Database& database, const Commit& commit);
/// Appends `commit` with a new token, and returns that row.
Commit append_commit(sqlite::Database& database, Commit commit);

uint64_t generate_random_bits();

}  // namespace gnomon::collection
