#include "collection/database_backup.h"

#include <sqlite3.h>

#include "core/cancellation.h"

namespace gnomon::collection {

void back_up_database(sqlite::Database& source, const std::filesystem::path& path,
                      const std::stop_token& stop) {
  constexpr int kPagesPerStep = 1024;
  // An active statement holds a read transaction, whether or not the caller has begun one. Without
  // it, each step would start its own, and the backup of a read-only file would restart each time.
  sqlite::Rows active_statement = source.query("SELECT 1 FROM sqlite_schema");
  active_statement.next();
  const sqlite::Database target(path, true);
  std::unique_ptr<sqlite3_backup, int (*)(sqlite3_backup*)> backup(
      sqlite3_backup_init(target.handle(), "main", source.handle(), "main"), sqlite3_backup_finish);
  int status = backup ? SQLITE_OK : SQLITE_ERROR;
  while (status == SQLITE_OK) {
    check_cancellation(stop);
    status = sqlite3_backup_step(backup.get(), kPagesPerStep);
  }
  // This sets the connection's error message.
  backup.reset();
  // Unlike other functions, `sqlite3_backup_step` returns extended result codes.
  constexpr int kPrimaryCodeMask = 0xFF;
  target.check(status & kPrimaryCodeMask);
}

}  // namespace gnomon::collection
