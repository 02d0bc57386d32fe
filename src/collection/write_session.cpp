#include "collection/write_session.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/statvfs.h>

#include <utility>

#include "collection/schema.h"
#include "core/errors.h"

namespace gnomon::collection {
namespace {

using enum LockableFile::LockKind;

/// Connections that open or close the database hold SQLite's locks briefly, whatever the caller's
/// timeout is.
constexpr std::chrono::milliseconds kMinBusyTimeout{100};
/// Bounds the wait for a reader whose process is suspended.
constexpr std::chrono::seconds kReaderTimeout{10};

/// With the default 2 MiB, a large transaction writes the same index pages to the log repeatedly.
struct LargePageCache {
  explicit LargePageCache(sqlite::Database& database) : handle(database.handle()) {
    sqlite3_exec(handle, "PRAGMA cache_size = -65536", nullptr, nullptr, nullptr);
  }
  LargePageCache(const LargePageCache&) = delete;
  ~LargePageCache() {
    sqlite3_exec(handle, "PRAGMA cache_size = -2048", nullptr, nullptr, nullptr);
  }

  sqlite3* handle;
};

}  // namespace

FairLock::FairLock(const std::filesystem::path& path, Scope scope, const LockOptions& options)
    : file_(path), is_locked_(acquire(scope, options)) {
  if (!is_locked_) sqlite::fail_on_busy(path);
}

// Each scope has a range of bytes far beyond the end of the file. The first is the lock itself. A
// waiter locks the byte at its arrival time, and proceeds when no earlier byte is locked.
bool FairLock::acquire(Scope scope, const LockOptions& options) {
  if (!file_.is_writable())
    throw_file_error("write", file_.path(), std::make_error_code(std::errc::permission_denied));
  const Clock::time_point arrival_time = Clock::now();
  const off_t base = (scope == Scope::kTransaction ? off_t{1} : off_t{2}) << 60;
  off_t ticket = 1 + std::chrono::nanoseconds(arrival_time.time_since_epoch()).count();
  while (!file_.try_lock({base + ticket}, kExclusive)) {
    // Another program holds a lock on the whole file.
    if (Clock::now() > arrival_time + options.timeout + kMinBusyTimeout) return false;
    ++ticket;
  }
  return poll_until(arrival_time + options.timeout, [&] {
    check_cancellation(options.stop);
    return !file_.find_conflict({base, ticket}) && file_.try_lock({base}, kExclusive);
  });
}

void fail_on_replacement(const std::filesystem::path& path) {
  throw FileError(fmt::format("{} was replaced during a write; retry the call", path.native()),
                  {ESTALE, std::generic_category()});
}

WriteSession::WriteSession(ConnectionPool& pool, const LockOptions& options)
    : deadline_(Clock::now() + options.timeout),
      stop_(options.stop),
      lock_(pool.path(), FairLock::Scope::kTransaction, options),
      connection_(pool.acquire()) {}

void WriteSession::try_checkpoint(ConnectionPool& pool) {
  WriteSession session(pool, std::try_to_lock);
  if (session.lock_.is_locked()) session.checkpoint({});
}

void WriteSession::run_script(const char* sql) {
  const bool has_succeeded = poll_until(std::max(deadline_, Clock::now() + kMinBusyTimeout), [&] {
    check_cancellation(stop_);
    return connection_->database().try_script(sql);
  });
  if (!has_succeeded) sqlite::fail_on_busy(connection_->file().path());
}

void WriteSession::run_transaction(FunctionRef<void()> operation) {
  sqlite::Database& database = connection_->database();
  // A backup made by VACUUM INTO is not in WAL mode.
  run_script("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE");
  try {
    const LargePageCache page_cache(database);
    const sqlite::RollbackGuard guard(database);
    const int64_t change_count = database.get_change_count();
    // While the log is empty, no checkpoint can change the file.
    const bool is_file_immutable = is_wal_empty(connection_->file());
    const FileSignature signature = read_signature(connection_->file());
    const auto reject_replacement = [&] {
      const FileSignature current = read_signature(connection_->file());
      if (connection_->file().has_moved() ||
          (is_file_immutable &&
           (current.schema_cookie != signature.schema_cookie || current.size != signature.size)))
        fail_on_replacement(database.path());
    };
    operation();
    if (database.get_change_count() != change_count) {
      const auto cookie = static_cast<uint32_t>(generate_random_bits() >> 34) + 1;
      database.run_script(fmt::format("PRAGMA schema_version = {}", cookie).c_str());
      reserve_disk_space();
      // Checked before the append, since the lineage file may belong to the replacement, and after
      // it, since a connection that opens the replacement recognizes this log only by that record.
      reject_replacement();
      append_lineage(connection_->file(), cookie);
      reject_replacement();
      database.run("COMMIT");
      committed_cookie_ = cookie;
    }
  } catch (...) {
    // The log may hold pages of the transaction.
    checkpoint({});
    throw;
  }
  checkpoint(kReaderTimeout);
}

void WriteSession::vacuum() {
  append_lineage(connection_->file(), *connection_->database().run("PRAGMA schema_version") + 1);
  try {
    run_script("PRAGMA auto_vacuum = FULL; VACUUM");
  } catch (...) {
    checkpoint({});
    throw;
  }
  checkpoint(kReaderTimeout);
}

/// A full disk must fail the transaction, not the checkpoint after it.
void WriteSession::reserve_disk_space() {
  sqlite::Database& database = connection_->database();
  const LockableFile& file = connection_->file();
  const off_t size = file.get_status().st_size;
  const off_t required_size =
      (*database.run("PRAGMA page_count") - *database.run("PRAGMA freelist_count")) *
      *database.run("PRAGMA page_size");
  if (required_size <= size) return;
  // A failed fallocate keeps what it has allocated, so the free space is checked first.
  struct statvfs volume{};
  const bool is_volume_full =
      fstatvfs(file.descriptor(), &volume) == 0 && volume.f_blocks > 0 &&
      std::cmp_less(volume.f_bavail * volume.f_frsize, required_size - size);
  if (is_volume_full ||
      (fallocate(file.descriptor(), FALLOC_FL_KEEP_SIZE, size, required_size - size) != 0 &&
       (errno == ENOSPC || errno == EDQUOT))) {
    throw_file_error("write", file.path(), std::make_error_code(std::errc::no_space_on_device));
  }
}

void WriteSession::checkpoint(Clock::duration timeout) noexcept try {
  const LockableFile& file = connection_->file();
  if (is_wal_empty(file) && !file.has_moved()) return;
  // The file may have been overwritten during the commit.
  discard_mismatched_side_files(file);
  if (is_wal_empty(file) && !file.has_moved()) return;
  // SQLite's blocking checkpoint can starve, since new readers reuse the slot that it waits for.
  bool is_complete = false;
  poll_until(Clock::now() + timeout, [&] {
    is_complete = connection_->database().try_checkpoint();
    return is_complete || has_external_transaction(file);
  });
  if (!is_complete || file.has_moved()) return;
  clear_lineage(file);
  if (read_signature(file).schema_cookie == committed_cookie_) connection_->update_signature();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  // The commits are durable in the log, and the next operation retries.
}

}  // namespace gnomon::collection
