// Offsets into the database header, the log and the WAL index are those of SQLite's "Database File
// Format" and "WAL-mode File Format".

#include "collection/side_files.h"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <unordered_set>
#include <vector>

#include "collection/schema.h"
#include "core/bytes.h"
#include "core/files.h"
#include "formats/sqlite_vfs.h"
#include "gnomon/error.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;
using enum LockableFile::LockKind;

constexpr off_t kSchemaCookieOffset = 40;
constexpr off_t kApplicationIdOffset = 68;

struct LineageRecord {
  /// The database file's signature before the commit.
  FileSignature database;
  int64_t next_cookie;
  uint64_t wal_inode;
  uint64_t boot_id;
};

/// The start of the -shm file, in native byte order.
struct WalIndexHeader {
  uint32_t version_and_flags[3];
  uint16_t flags;
  uint16_t page_size;
  uint32_t frame_count;
  uint32_t page_count;
  uint32_t checksums_copy_and_locks[26];
  /// The number of frames that a checkpoint may have copied to the database file.
  uint32_t attempted_frame_count;
};
static_assert(offsetof(WalIndexHeader, attempted_frame_count) == 128);

uint32_t read_big_endian(const LockableFile& file, off_t offset) {
  uint32_t value = 0;
  file.read_at(offset, &value, sizeof value);
  return be32toh(value);
}

uint64_t read_boot_id() {
  std::string text;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> text;
  return text.empty() ? 0 : hash_bytes(text);
}

/// Returns null if the file is missing or inaccessible.
std::unique_ptr<LockableFile> open_side_file(const LockableFile& database,
                                             std::string_view suffix) try {
  const fs::path path = add_suffix(database.path(), suffix);
  return find_status(path) ? std::make_unique<LockableFile>(path) : nullptr;
} catch (const FileError&) {
  return nullptr;
}

void remove_side_file(const LockableFile& database, std::string_view suffix) {
  unlink(add_suffix(database.path(), suffix).c_str());
}

std::vector<LineageRecord> read_lineage(const LockableFile& database) {
  const auto file = open_side_file(database, kLineageSuffix);
  std::vector<LineageRecord> records(file ? file->get_status().st_size / sizeof(LineageRecord) : 0);
  if (file) file->read_at(0, records.data(), view_bytes(records).size());
  return records;
}

WalIndexHeader read_wal_index_header(const LockableFile& shared_memory) {
  WalIndexHeader header{};
  shared_memory.read_at(0, &header, sizeof header);
  return header;
}

/// Returns the schema cookie of each version of page 1 in the log.
std::unordered_set<int64_t> read_wal_cookies(const LockableFile& wal) {
  constexpr off_t kHeaderSize = 32, kFrameHeaderSize = 24;
  const off_t frame_size = kFrameHeaderSize + read_big_endian(wal, 8);
  const uint32_t salt = read_big_endian(wal, 16);
  const off_t size = wal.get_status().st_size;
  std::unordered_set<int64_t> cookies;
  for (off_t offset = kHeaderSize; offset + frame_size <= size; offset += frame_size) {
    if (read_big_endian(wal, offset) == 1 && read_big_endian(wal, offset + 8) == salt)
      cookies.insert(read_big_endian(wal, offset + kFrameHeaderSize + kSchemaCookieOffset));
  }
  return cookies;
}

/// Whether the database file was written or replaced after the last commit, although no checkpoint
/// began. That detects a restored backup of the exact state that the log starts from. The -shm file
/// is evidence only where it was written and until a reboot, since it is never synced.
bool is_database_overwritten(const LockableFile& database, const LockableFile& wal,
                             const LineageRecord& last_commit) {
  const auto shared_memory = open_side_file(database, kShmSuffix);
  if (!shared_memory || read_signature(database) == last_commit.database) return false;
  const WalIndexHeader header = read_wal_index_header(*shared_memory);
  return header.frame_count > 0 && header.attempted_frame_count == 0 &&
         wal.get_status().st_ino == last_commit.wal_inode && last_commit.boot_id != 0 &&
         last_commit.boot_id == read_boot_id();
}

/// Whether gnomon wrote the log for other content than the database file now has. A log of
/// unknown origin is kept, since it may hold another program's commits.
bool is_wal_mismatched(const LockableFile& database, bool is_database_unused) {
  if (is_wal_empty(database)) return false;
  const std::vector<LineageRecord> lineage = read_lineage(database);
  const auto wal = open_side_file(database, kWalSuffix);
  if (lineage.empty() || !wal) return false;
  const int64_t cookie = read_signature(database).schema_cookie;
  const bool is_known_state = std::ranges::any_of(lineage, [&](const LineageRecord& record) {
    return cookie == record.database.schema_cookie || cookie == record.next_cookie;
  });
  if (is_known_state &&
      !(is_database_unused && is_database_overwritten(database, *wal, lineage.back())))
    return false;
  const auto wal_cookies = read_wal_cookies(*wal);
  return !wal_cookies.contains(cookie) &&
         std::ranges::any_of(lineage, [&](const LineageRecord& record) {
           return wal_cookies.contains(record.next_cookie);
         });
}

/// No connection has this file open. Any that uses the side files has a replaced file open, and
/// keeps them after they are unlinked.
void discard_for_unused_database(const LockableFile& database, const LockableFile* shared_memory) {
  bool is_mismatched = is_wal_mismatched(database, true);
  if (!is_mismatched && shared_memory != nullptr &&
      shared_memory->find_conflict(sqlite::kWalAttachmentByte)) {
    const std::vector<LineageRecord> lineage = read_lineage(database);
    is_mismatched =
        is_wal_empty(database) || read_wal_index_header(*shared_memory).frame_count == 0 ||
        (!lineage.empty() && lineage.back().database.inode != database.get_status().st_ino);
  }
  if (!is_mismatched) return;
  for (const std::string_view suffix : kSideFileSuffixes) remove_side_file(database, suffix);
}

/// The file may have been overwritten in place under idle connections. The WAL index caches its
/// page count, even when the log is empty.
void discard_for_open_database(const LockableFile& database, const LockableFile& shared_memory) {
  const auto is_mismatched = [&] {
    if (!is_wal_empty(database)) return is_wal_mismatched(database, false);
    const WalIndexHeader header = read_wal_index_header(shared_memory);
    return header.page_count != 0 &&
           off_t{header.page_count} * header.page_size != database.get_status().st_size;
  };
  constexpr LockRange kWriteAndCheckpointBytes{sqlite::kWalLockBytes.offset, 2};
  if (!is_mismatched() || !shared_memory.try_lock(kWriteAndCheckpointBytes, kExclusive) ||
      !is_mismatched())
    return;
  if (const auto wal = open_side_file(database, kWalSuffix)) wal->truncate(0);
  clear_lineage(database);
  // An invalid header makes the next transaction rebuild the index from the log.
  shared_memory.write_at(0, view_bytes(std::array<char, 96>{}));
}

}  // namespace

bool has_collection_header(const fs::path& path) try {
  if (!is_file(path)) return false;
  uint32_t application_id = 0;
  File(path, O_RDONLY | O_NONBLOCK)
      .read_at(kApplicationIdOffset, reinterpret_cast<char*>(&application_id),
               sizeof application_id);
  return be32toh(application_id) == kApplicationId;
} catch (const FileError&) {
  return false;
}

fs::path add_suffix(const fs::path& path, std::string_view suffix) {
  return std::string(path.native()).append(suffix);
}

bool is_side_file_of_collection(const fs::path& path) {
  const std::string_view name = path.native();
  return std::ranges::any_of(kSideFileSuffixes, [&](std::string_view suffix) {
    return name.ends_with(suffix) &&
           has_collection_header(name.substr(0, name.size() - suffix.size()));
  });
}

FileSignature read_signature(const LockableFile& database) {
  const struct stat status = database.get_status();
  return {status.st_dev, status.st_ino, status.st_size,
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec,
          read_big_endian(database, kSchemaCookieOffset)};
}

bool is_wal_empty(const LockableFile& database) {
  const auto status = find_status(add_suffix(database.path(), kWalSuffix));
  return !status || status->st_size == 0;
}

bool has_external_transaction(const LockableFile& database) {
  const auto shared_memory = open_side_file(database, kShmSuffix);
  for (off_t slot = 0; shared_memory && slot < sqlite::kWalLockBytes.size; ++slot) {
    const auto conflict = shared_memory->find_conflict({sqlite::kWalLockBytes.offset + slot});
    if (conflict && conflict->is_posix_lock) return true;
  }
  return false;
}

void append_lineage(const LockableFile& database, uint32_t next_cookie) {
  static const uint64_t boot_id = read_boot_id();
  const auto wal_status = find_status(add_suffix(database.path(), kWalSuffix));
  const LineageRecord record{read_signature(database), next_cookie,
                             wal_status ? wal_status->st_ino : 0, boot_id};
  const LockableFile file(add_suffix(database.path(), kLineageSuffix), 0600);
  file.copy_permissions(database.get_status());
  const off_t size = file.get_status().st_size;
  file.write_at(size - size % off_t{sizeof record}, view_bytes(std::span(&record, 1)));
}

void clear_lineage(const LockableFile& database) {
  // A partial record is ignored. Truncating to 0 bytes would make ext4 flush the file on close.
  const auto file = open_side_file(database, kLineageSuffix);
  if (file && file->is_writable()) file->truncate(1);
}

void discard_mismatched_side_files(const LockableFile& database) {
  const auto shared_memory = open_side_file(database, kShmSuffix);
  if ((!shared_memory && is_wal_empty(database)) || database.has_moved()) return;
  if (database.try_lock(sqlite::kSharedBytes, kExclusive)) {
    const std::unique_ptr<const LockableFile, void (*)(const LockableFile*)> lock_guard(
        &database, [](const LockableFile* file) { file->unlock(sqlite::kSharedBytes); });
    discard_for_unused_database(database, shared_memory.get());
  } else if (shared_memory) {
    discard_for_open_database(database, *shared_memory);
  }
}

void remove_unused_lineage(const LockableFile& database) {
  if (!find_status(add_suffix(database.path(), kWalSuffix)))
    remove_side_file(database, kLineageSuffix);
}

}  // namespace gnomon::collection
