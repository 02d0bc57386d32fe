#include "core/file_snapshot.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "core/bytes.h"
#include "core/hasher.h"
#include "gnomon/error.h"

namespace gnomon {
namespace {

namespace fs = std::filesystem;

constexpr ByteRange kDeferredRange{100'001, 2'500'000};

class Snapshot : public testing::Test {
 protected:
  Snapshot() {
    std::ranges::generate(content, std::minstd_rand());
    write_at(0, content);
  }
  ~Snapshot() override { fs::remove(path); }

  void write_at(size_t offset, std::string_view bytes) const {
    File(path, O_WRONLY | O_CREAT).write_at(offset, bytes);
  }
  FileSnapshot open_with_deferred_range() const {
    return {path, 2, [](const File&) { return std::vector{kDeferredRange}; }};
  }

  const fs::path path = testing::TempDir() + "snapshot-" + std::to_string(getpid());
  std::string content = std::string(3'000'001, '\0');
};

TEST_F(Snapshot, IncrementalHashEqualsHashBytes) {
  for (const size_t size : {0, 1, 240, 241, 1025, 70'000}) {
    for (const uint64_t seed : {0, 99}) {
      const std::string_view bytes(content.data(), size);
      EXPECT_EQ(Hasher(seed)
                    .update(bytes.substr(0, size / 3))
                    .update(bytes.substr(size / 3))
                    .get_digest(),
                hash_bytes(bytes, seed));
    }
  }
}

TEST_F(Snapshot, KeepsItsContentAfterTruncation) {
  const FileSnapshot snapshot(path, 2);
  fs::resize_file(path, 0);
  EXPECT_TRUE(snapshot.get_bytes() == content);
  EXPECT_EQ(snapshot.compute_hash(), hash_bytes(content));
}

TEST_F(Snapshot, LoadsDeferredBlocksAfterMetadataChangesAndDeletion) {
  const FileSnapshot snapshot = open_with_deferred_range();
  fs::last_write_time(path, fs::file_time_type::clock::now() + std::chrono::hours(1));
  fs::permissions(path, fs::perms::none);
  fs::remove(path);
  EXPECT_EQ(snapshot.compute_hash(), hash_bytes(content));
  snapshot.load(snapshot.get_bytes());
  EXPECT_TRUE(snapshot.get_bytes() == content);
}

TEST_F(Snapshot, ThrowsOnlyForAChangedBlockThatIsNotResident) {
  const FileSnapshot snapshot = open_with_deferred_range();
  const std::string_view loaded_range = snapshot.get_bytes().substr(500'000, 40'000);
  snapshot.load(loaded_range);
  write_at(0, std::string(content.size(), 'x'));
  snapshot.load(loaded_range);
  EXPECT_TRUE(loaded_range == content.substr(500'000, 40'000));
  EXPECT_THROW(snapshot.load(snapshot.get_bytes().substr(1'000'000, 1)), FormatError);
  EXPECT_THROW(snapshot.compute_hash(), FormatError);
}

TEST_F(Snapshot, EvictionKeepsTheHashAndTheRetainedRanges) {
  const FileSnapshot snapshot(path, 1);
  const std::string_view bytes = snapshot.get_bytes();
  snapshot.evict(std::array{bytes.substr(7, 1'000'000), bytes.substr(2'000'000)},
                 std::array{bytes.substr(2'500'000, 1)});
  fs::resize_file(path, 0);
  EXPECT_THROW(snapshot.load(bytes.substr(500'000, 1)), FormatError);
  EXPECT_TRUE(bytes.substr(1'000'007) == content.substr(1'000'007));
  EXPECT_EQ(snapshot.compute_hash(), hash_bytes(content));
}

TEST_F(Snapshot, ThrowsIfTheFileIsTruncatedDuringTheRead) {
  const auto truncate_file = [&](const File&) {
    fs::resize_file(path, 1000);
    return std::vector<ByteRange>();
  };
  EXPECT_THROW(FileSnapshot(path, 1, truncate_file), FormatError);
}

}  // namespace
}  // namespace gnomon
