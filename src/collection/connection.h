#pragma once

#include <optional>

#include "collection/side_files.h"
#include "collection/stored_paths.h"
#include "core/object_pool.h"
#include "formats/sqlite.h"
#include "keywords/analyzer.h"

namespace gnomon::collection {

/// A connection to a collection, for one thread at a time.
class Connection {
 public:
  Connection(const std::filesystem::path& path, bool create);
  Connection(const Connection&) = delete;
  ~Connection();

  /// Whether the file has changed since `update_signature` or the construction. SQLite's caches
  /// do not detect a file that was overwritten or replaced.
  bool is_stale() const { return file_.has_moved() || read_signature(file_) != signature_; }
  void update_signature() { signature_ = read_signature(file_); }

  sqlite::Database& database() { return *database_; }
  /// A descriptor of the database file that is independent of SQLite's.
  const LockableFile& file() const { return file_; }
  /// Both are created on first use, within a transaction.
  const PathCodec& get_path_codec();
  keywords::Analyzer& get_analyzer();

  /// Whether the format version was checked through this connection.
  bool is_validated = false;

 private:
  LockableFile file_;
  FileSignature signature_;
  std::optional<sqlite::Database> database_;
  std::optional<PathCodec> path_codec_;
  std::optional<keywords::Analyzer> analyzer_;
};

/// Provides one connection per concurrent operation. A forked child must leak the pool, since
/// closing its connections would act on the parent's files.
class ConnectionPool {
 public:
  using Lease = ObjectPool<Connection>::Lease;

  explicit ConnectionPool(std::filesystem::path path);

  /// Returns a connection to the file that is currently at `path()`. Never blocks on another lease.
  Lease acquire(bool create = false);
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  ObjectPool<Connection> connections_;
};

}  // namespace gnomon::collection
