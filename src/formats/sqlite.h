#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace gnomon::sqlite {

struct Blob {
  std::string_view bytes;
};

/// Text and blobs are copied when they are bound.
using Value = std::variant<std::monostate, int64_t, std::string_view, Blob>;

template <class T>
Value to_nullable(const std::optional<T>& value) {
  return value ? Value(*value) : Value();
}

class Database;

/// A cursor over the result rows of a statement.
class Rows {
 public:
  Rows(const Database& database, sqlite3_stmt* statement)
      : database_(database), statement_(statement) {}
  Rows(const Rows&) = delete;
  ~Rows();

  bool next();
  bool is_null(int column) const;
  int64_t get_integer(int column) const;
  std::optional<int64_t> get_nullable_integer(int column) const;
  /// Text or a blob, valid until the next row.
  std::string_view get_bytes(int column) const;

 private:
  const Database& database_;
  sqlite3_stmt* statement_;
};

/// One connection, for one thread at a time.
class Database {
 public:
  Database(std::filesystem::path path, bool create);
  Database(const Database&) = delete;
  ~Database();

  /// `sql` must be a string literal: its prepared statement is cached by address.
  Rows query(const char* sql, std::initializer_list<Value> values = {});
  /// Returns the first column of the first row, or nullopt if it is NULL or there is no row.
  std::optional<int64_t> run(const char* sql, std::initializer_list<Value> values = {});
  void run_script(const char* sql);
  /// Returns false, without waiting, if another connection holds a lock that `sql` needs.
  bool try_script(const char* sql);
  /// Copies the write-ahead log into the database file and truncates the log. Returns false,
  /// without waiting, if another connection prevents that.
  bool try_checkpoint();
  /// The number of rows that this connection has inserted, updated or deleted.
  int64_t get_change_count() const;

  const std::filesystem::path& path() const { return path_; }
  sqlite3* handle() const { return connection_.get(); }
  /// Throws unless `status` is a success code.
  void check(int status) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

/// Rolls back the open transaction, if there is one, when it goes out of scope.
class RollbackGuard {
 public:
  explicit RollbackGuard(Database& database) : database_(database) {}
  RollbackGuard(const RollbackGuard&) = delete;
  ~RollbackGuard();

 private:
  Database& database_;
};

/// Throws the FileError for a lock that was not acquired within its timeout.
[[noreturn]] void fail_on_busy(const std::filesystem::path& path);

}  // namespace gnomon::sqlite
