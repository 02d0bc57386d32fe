#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string_view>

#include "core/lockable_file.h"

/// SQLite pairs a database with NAME-wal and NAME-shm by name alone, so it would apply them to a
/// file that was restored or renamed over NAME. To detect that, each commit gives the database
/// header a random schema cookie, and NAME-lineage lists the cookies that NAME can have while the
/// write-ahead log belongs to it.
namespace gnomon::collection {

inline constexpr std::string_view kWalSuffix = "-wal";
inline constexpr std::string_view kShmSuffix = "-shm";
inline constexpr std::string_view kLineageSuffix = "-lineage";
inline constexpr std::array kSideFileSuffixes = {kWalSuffix, kShmSuffix, kLineageSuffix};

std::filesystem::path add_suffix(const std::filesystem::path& path, std::string_view suffix);

/// Whether `path` is a side file of any collection. Such a file may be empty or one byte long, and
/// would then be read as text.
bool is_side_file_of_collection(const std::filesystem::path& path);

/// Changes whenever the database file does.
struct FileSignature {
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modification_nanoseconds = 0;
  int64_t schema_cookie = 0;
  bool operator==(const FileSignature&) const = default;
};
FileSignature read_signature(const LockableFile& database);

bool is_wal_empty(const LockableFile& database);
/// Whether a connection of another SQLite library has a transaction open.
bool has_external_transaction(const LockableFile& database);

/// Call under the write lock, before a commit that sets the schema cookie to `next_cookie`.
void append_lineage(const LockableFile& database, uint32_t next_cookie);
/// Call under the write lock, after the log was truncated.
void clear_lineage(const LockableFile& database);

/// Discards side files that belong to another file or state. Call it before opening a connection,
/// and before closing one, since the last to close applies the log.
void discard_mismatched_side_files(const LockableFile& database);
/// Call after closing a connection.
void remove_unused_lineage(const LockableFile& database);

/// Reads the header directly, since a connection could lock or checkpoint another program's
/// database.
bool has_collection_header(const std::filesystem::path& path);

}  // namespace gnomon::collection
