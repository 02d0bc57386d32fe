#include "collection/connection.h"

#include <sqlite3.h>

#include "gnomon/error.h"

namespace gnomon::collection {
namespace {

constexpr size_t kMaxIdleConnectionCount = 16;

}  // namespace

Connection::Connection(const std::filesystem::path& path, bool create)
    : file_(path, create ? std::optional<mode_t>(0600) : std::nullopt),
      signature_(read_signature(file_)) {
  discard_mismatched_side_files(file_);
  database_.emplace(path, false);
  // SQLite may have opened another file, whose side files were not checked. It has no lock yet.
  if (file_.has_moved()) return;
  // Otherwise SQLite compiles a cached statement again whenever a compared parameter is bound.
  sqlite3_db_config(database_->handle(), SQLITE_DBCONFIG_ENABLE_QPSG, 1, nullptr);
  database_->run_script(
      "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA trusted_schema = OFF; "
      "PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -8192");
}

Connection::~Connection() {
  try {
    if (!is_wal_empty(file_)) discard_mismatched_side_files(file_);
  } catch (const std::exception&) {
    sqlite3_db_config(database_->handle(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  }
  database_.reset();
  remove_unused_lineage(file_);
}

const PathCodec& Connection::get_path_codec() {
  return path_codec_ ? *path_codec_ : path_codec_.emplace(*database_);
}

keywords::Analyzer& Connection::get_analyzer() {
  return analyzer_ ? *analyzer_ : analyzer_.emplace();
}

ConnectionPool::ConnectionPool(std::filesystem::path path)
    : path_(std::move(path)), connections_({.max_idle_count = kMaxIdleConnectionCount}) {}

ConnectionPool::Lease ConnectionPool::acquire(bool create) {
  const auto open_connection = [&] {
    auto connection = std::make_unique<Connection>(path_, create);
    // The file can be replaced while the connection opens.
    while (connection->file().has_moved()) connection = std::make_unique<Connection>(path_, create);
    return connection;
  };
  // ObjectPool closes a stale connection after its replacement is open. In the opposite order,
  // SQLite would delete and recreate the side files.
  return connections_.acquire(open_connection,
                              [](Connection& connection) { return !connection.is_stale(); });
}

}  // namespace gnomon::collection
