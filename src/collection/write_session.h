#pragma once

#include <mutex>
#include <stop_token>

#include "collection/connection.h"
#include "core/polling.h"

namespace gnomon::collection {

struct LockOptions {
  Clock::duration timeout;
  std::stop_token stop = {};
};

/// An exclusive lock on a collection, granted in arrival order across threads and processes.
class FairLock {
 public:
  enum class Scope {
    kTransaction,  ///< One write transaction and its checkpoint.
    kIndexRun,     ///< A whole `index` call. Other writes proceed between its transactions.
  };
  /// Throws a FileError when the timeout expires.
  FairLock(const std::filesystem::path& path, Scope scope, const LockOptions& options);
  /// Does not wait. `is_locked` gives the result.
  FairLock(const std::filesystem::path& path, Scope scope, std::try_to_lock_t /*tag*/)
      : file_(path), is_locked_(acquire(scope, {})) {}

  bool is_locked() const { return is_locked_; }

 private:
  bool acquire(Scope scope, const LockOptions& options);

  LockableFile file_;
  bool is_locked_;
};

[[noreturn]] void fail_on_replacement(const std::filesystem::path& path);

/// The write lock, and a connection to write through. When a method returns, its changes are
/// durable. Unless another program has a transaction open, they are also in the database file, and
/// the write-ahead log is empty.
class WriteSession {
 public:
  WriteSession(ConnectionPool& pool, const LockOptions& options);

  /// Checkpoints unless another writer holds the lock. That case throws no exception: the unwinder
  /// takes a lock of the dynamic loader, which a concurrent fork would leave locked in the child.
  static void try_checkpoint(ConnectionPool& pool);

  /// Commits the changes that `operation` makes, or rolls them back if it throws.
  void run_transaction(FunctionRef<void()> operation);
  /// Rewrites the database file without its free pages, and enables `auto_vacuum`.
  void vacuum();
  /// For statements that cannot run inside a transaction. Waits for other programs' locks.
  void run_script(const char* sql);
  /// Waits up to `timeout` for gnomon's readers of earlier states.
  void checkpoint(Clock::duration timeout) noexcept;

  Connection& connection() { return *connection_; }

 private:
  WriteSession(ConnectionPool& pool, std::try_to_lock_t tag)
      : lock_(pool.path(), FairLock::Scope::kTransaction, tag),
        connection_(lock_.is_locked() ? pool.acquire() : nullptr) {}

  void reserve_disk_space();

  Clock::time_point deadline_;
  std::stop_token stop_;
  FairLock lock_;
  ConnectionPool::Lease connection_;
  std::optional<int64_t> committed_cookie_;
};

}  // namespace gnomon::collection
