#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <thread>

#include "documents/directory_fixture.h"
#include "gnomon/error.h"

namespace gnomon::documents {
namespace {

class TraversalTest : public DirectoryFixture {
 protected:
  /// Returns the listed paths in order, each explicit one followed by '!'.
  std::string format_listing(const Listing& listing) const {
    std::string text;
    for (const SourceFile& file : listing.files)
      text += file.path.lexically_relative(root).native() + (file.is_explicit ? "! " : " ");
    return text;
  }
};

TEST_F(TraversalTest, ListsDepthFirstAndCountsSkippedEntries) {
  write_files({"b", "a/z", "a.txt", ".hidden/x", "run.log", "../outside/secret"});
  write_file(".gitignore", "*.log\n");
  fs::create_symlink(base / "outside/secret", root / "to_file");
  fs::create_symlink(base / "outside", root / "to_directory");
  fs::create_symlink("b", root / "a/to_inside");
  fs::create_symlink("loop", root / "loop");
  ASSERT_EQ(mkfifo((root / "fifo").c_str(), 0600), 0);
  const Listing listing = list_entries();
  EXPECT_EQ(format_listing(listing), "a/z a.txt b ");
  EXPECT_EQ(listing.hidden_count, 2);
  EXPECT_EQ(listing.ignored_count, 1);
  EXPECT_EQ(listing.symlink_count, 4);
  EXPECT_EQ(listing.files[0].size, 5);
  EXPECT_TRUE(listing.mount_points.empty());
  EXPECT_TRUE(error_paths.empty());
  EXPECT_EQ(format_listing(list_entries({"to_file", "run.log"})), "to_file! run.log! ");
  EXPECT_EQ(format_listing(list_entries({"to_directory"})), "to_directory/secret ");
  EXPECT_THROW(list_entries({"missing"}), FileError);
}

TEST_F(TraversalTest, ListsHardLinksOnceUnlessExplicit) {
  write_file("a");
  fs::create_hard_link(root / "a", root / "b");
  EXPECT_EQ(format_listing(list_entries({"", ""})), "a ");
  EXPECT_EQ(format_listing(list_entries({"", "a"})), "a! ");
  EXPECT_EQ(format_listing(list_entries({"", "b"})), "a b! ");
  EXPECT_EQ(format_listing(list_entries({"b", ""})), "b! ");
  EXPECT_EQ(format_listing(list_entries({"a", "b", "./a"})), "./a! b! ");
}

TEST_F(TraversalTest, OmitsExcludedAndDeletedFilesWithoutError) {
  write_files({"a", "b", "c/d", "e"});
  const auto is_excluded = [&](const fs::path& path) {
    fs::remove(root / "b");
    fs::remove_all(root / "c");
    return path == root / "a";
  };
  const auto on_error = [](const fs::path& path, const std::exception&) { ADD_FAILURE() << path; };
  EXPECT_EQ(format_listing(list_files({&root, 1}, {is_excluded, on_error})), "e ");
}

TEST_F(TraversalTest, ReportsUnreadableDirectoriesAndIgnoreFiles) {
  write_files({"a/x", "b/.gitignore", "b/x", "b/c/x", "d"});
  fs::permissions(root / "a", fs::perms::none);
  fs::permissions(root / "b/.gitignore", fs::perms::none);
  {
    const UnprivilegedScope scope;
    EXPECT_EQ(list_paths(), PathSet{"d"});
    EXPECT_EQ(error_paths, (PathSet{"a", "b"}));
    EXPECT_EQ(list_paths("b"), PathSet{});
    EXPECT_EQ(error_paths, PathSet{"b"});
    EXPECT_THROW(list_entries({"a"}), FileError);
  }
  fs::permissions(root / "a", fs::perms::owner_all);
}

TEST_F(TraversalTest, DoesNotBlockOnAnIgnoreFileThatIsAFifo) {
  write_files({"a/x", "b"});
  ASSERT_EQ(mkfifo((root / "a/.gitignore").c_str(), 0600), 0);
  EXPECT_EQ(list_paths(), PathSet{"b"});
  EXPECT_EQ(error_paths, PathSet{"a"});
}

TEST_F(TraversalTest, ReportsBindMounts) {
  write_files({"../outside/x", "mounted/covered", "plain/y"});
  std::optional<Listing> listing;
  // The mount namespace is private to this thread, and is destroyed with it.
  std::thread([&] {
    if (unshare(CLONE_NEWNS) == 0 &&
        mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
        mount((base / "outside").c_str(), (root / "mounted").c_str(), nullptr, MS_BIND, nullptr) ==
            0) {
      listing = list_entries();
    }
  }).join();
  if (!listing) GTEST_SKIP() << "mounting requires CAP_SYS_ADMIN";
  EXPECT_EQ(listing->mount_points, std::vector{root / "mounted"});
  EXPECT_EQ(format_listing(*listing), "mounted/x plain/y ");
}

}  // namespace
}  // namespace gnomon::documents
