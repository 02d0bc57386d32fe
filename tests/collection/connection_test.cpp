#include "collection/connection.h"

#include <fmt/format.h>

#include "documents/directory_fixture.h"

namespace gnomon::collection {
namespace {

using ConnectionPoolTest = documents::DirectoryFixture;

void create_database(const std::filesystem::path& path, int value) {
  Connection(path, true)
      .database()
      .run_script(fmt::format("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT {} AS x", value)
                      .c_str());
}

/// Holds all leases at the same time, so that each has another connection.
void expect_value(ConnectionPool& pool, size_t lease_count, int expected) {
  std::vector<ConnectionPool::Lease> leases(lease_count);
  for (ConnectionPool::Lease& lease : leases) {
    lease = pool.acquire();
    EXPECT_EQ(lease->database().run("SELECT x FROM t"), expected);
  }
}

TEST_F(ConnectionPoolTest, NoIdleConnectionToAReplacedFileIsReused) {
  create_database(root / "c.db", 1);
  create_database(root / "new.db", 2);
  ConnectionPool pool(root / "c.db");
  expect_value(pool, 3, 1);
  std::filesystem::rename(root / "new.db", root / "c.db");
  expect_value(pool, 1, 2);
  pool.acquire()->database().run("UPDATE t SET x = 3");
  // The remaining stale connections close here, and must not delete the new file's log.
  expect_value(pool, 3, 3);
  EXPECT_EQ(Connection(root / "c.db", false).database().run("SELECT x FROM t"), 3);
}

}  // namespace
}  // namespace gnomon::collection
