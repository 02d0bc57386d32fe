#include "formats/sqlite.h"

#include <sqlite3.h>

#include "core/errors.h"
#include "formats/sqlite_vfs.h"

namespace gnomon::sqlite {
namespace {

/// For the locks that connections hold briefly, while they open, close or recover a database.
constexpr int kBusyTimeoutMilliseconds = 30'000;

template <class Operation>
bool try_without_waiting(const Database& database, const Operation& operation) {
  sqlite3_busy_timeout(database.handle(), 0);
  const int status = operation();
  sqlite3_busy_timeout(database.handle(), kBusyTimeoutMilliseconds);
  if (status == SQLITE_BUSY) return false;
  database.check(status);
  return true;
}

int bind_value(sqlite3_stmt* statement, int index, const Value& value) {
  // A null pointer would bind NULL.
  const auto get_data = [](std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); };
  if (const auto* text = std::get_if<std::string_view>(&value)) {
    return sqlite3_bind_text64(statement, index, get_data(*text), text->size(), SQLITE_TRANSIENT,
                               SQLITE_UTF8);
  }
  if (const auto* blob = std::get_if<Blob>(&value)) {
    return sqlite3_bind_blob64(statement, index, get_data(blob->bytes), blob->bytes.size(),
                               SQLITE_TRANSIENT);
  }
  const auto* integer = std::get_if<int64_t>(&value);
  return integer != nullptr ? sqlite3_bind_int64(statement, index, *integer)
                            : sqlite3_bind_null(statement, index);
}

}  // namespace

void fail_on_busy(const std::filesystem::path& path) {
  throw FileError(
      fmt::format("cannot use {}: another program is writing to it; retry when it has finished",
                  path.native()),
      std::make_error_code(std::errc::device_or_resource_busy));
}

Rows::~Rows() {
  sqlite3_reset(statement_);
  sqlite3_clear_bindings(statement_);
}

bool Rows::next() {
  const int status = sqlite3_step(statement_);
  if (status == SQLITE_ROW) return true;
  database_.check(status);
  return false;
}

bool Rows::is_null(int column) const {
  return sqlite3_column_type(statement_, column) == SQLITE_NULL;
}

int64_t Rows::get_integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::optional<int64_t> Rows::get_nullable_integer(int column) const {
  return is_null(column) ? std::nullopt : std::optional(get_integer(column));
}

std::string_view Rows::get_bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {data, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

Database::Database(std::filesystem::path path, bool create)
    : path_(std::move(path)), connection_(nullptr, sqlite3_close_v2) {
  sqlite3* connection = nullptr;
  // An absolute path cannot be interpreted as a URI or as ":memory:".
  const int status = sqlite3_open_v2(
      std::filesystem::absolute(path_).c_str(), &connection,
      SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0),
      get_vfs_name());
  connection_.reset(connection);
  check(status);
  sqlite3_busy_timeout(connection, kBusyTimeoutMilliseconds);
}

Database::~Database() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
}

void Database::check(int status) const {
  const auto throw_file_error = [&](std::string_view reason, std::error_code code) {
    throw FileError(fmt::format("cannot use {}: {}", path_.native(), reason), code);
  };
  const char* message = sqlite3_errmsg(connection_.get());
  switch (status) {
    case SQLITE_OK:
    case SQLITE_ROW:
    case SQLITE_DONE:
      return;
    case SQLITE_NOMEM:
      throw std::bad_alloc();
    case SQLITE_BUSY:
      fail_on_busy(path_);
    case SQLITE_FULL:
      return throw_file_error(message, std::make_error_code(std::errc::no_space_on_device));
    case SQLITE_READONLY:
      if (sqlite3_extended_errcode(connection_.get()) == SQLITE_READONLY_DIRECTORY)
        message = "SQLite requires write permission on its directory, even for reading";
      return throw_file_error(message, std::make_error_code(std::errc::permission_denied));
    case SQLITE_CANTOPEN:
    case SQLITE_IOERR: {
      const std::error_code error(sqlite3_system_errno(connection_.get()), std::generic_category());
      return throw_file_error(error ? error.message() : message, error);
    }
    case SQLITE_TOOBIG:
      throw_error<InvalidArgument>("a document exceeds the limit of {} bytes",
                                   sqlite3_limit(connection_.get(), SQLITE_LIMIT_LENGTH, -1));
    default:
      throw_error<FormatError>("{} is corrupt, or is not a collection: {}", path_.native(),
                               message);
  }
}

Rows Database::query(const char* sql, std::initializer_list<Value> values) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr)
    check(sqlite3_prepare_v3(handle(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  for (int index = 1; const Value& value : values) check(bind_value(statement, index++, value));
  return {*this, statement};
}

std::optional<int64_t> Database::run(const char* sql, std::initializer_list<Value> values) {
  Rows rows = query(sql, values);
  return rows.next() ? rows.get_nullable_integer(0) : std::nullopt;
}

void Database::run_script(const char* sql) {
  check(sqlite3_exec(handle(), sql, nullptr, nullptr, nullptr));
}

bool Database::try_script(const char* sql) {
  return try_without_waiting(
      *this, [&] { return sqlite3_exec(handle(), sql, nullptr, nullptr, nullptr); });
}

bool Database::try_checkpoint() {
  return try_without_waiting(*this, [&] {
    return sqlite3_wal_checkpoint_v2(handle(), "main", SQLITE_CHECKPOINT_TRUNCATE, nullptr,
                                     nullptr);
  });
}

int64_t Database::get_change_count() const { return sqlite3_total_changes64(handle()); }

RollbackGuard::~RollbackGuard() {
  if (sqlite3_get_autocommit(database_.handle()) == 0)
    sqlite3_exec(database_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace gnomon::sqlite
