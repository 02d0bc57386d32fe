#include <fcntl.h>

#include <atomic>
#include <thread>

#include "core/polling.h"
#include "documents/directory_fixture.h"
#include "documents/extraction_timeout.h"
#include "gnomon/gnomon.h"

namespace gnomon::documents {
namespace {

class RefreshTest : public DirectoryFixture {
 protected:
  RefreshTest() {
    // The fixture's HOME would hide the model cache. Git's configuration stays isolated.
    set_environment("GIT_CONFIG_GLOBAL", (home / ".gitconfig").c_str());
    set_environment("XDG_CONFIG_HOME", home.c_str());
    set_environment("HOME", kUserHome.c_str());
    write_files({"a", "d/b"});
    collection.emplace(create_project_directory(root),
                       CollectionOptions{.model = {std::string(kDefaultModel)}});
    collection->index({&root, 1}, {.defer_embedding = true});
  }

  RefreshReport refresh_with_monitor() {
    return collection->refresh({.max_embedded_passages = 0, .monitor = true});
  }

  /// Returns "PATH=TEXT" for each document, sorted.
  std::string format_documents() const {
    PathSet entries;
    for (const Document& document : collection->list()) {
      entries.insert(fs::path(document.id).lexically_relative(root).native() + '=' +
                     document.text.substr(0, document.text.find('\n')));
    }
    std::string text;
    for (const std::string& entry : entries) text.append(text.empty() ? "" : " ").append(entry);
    return text;
  }

  void run_git(const std::string& arguments) const {
    const std::string command = fmt::format("git -C '{}' {}", root.native(), arguments);
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    ASSERT_EQ(status, 0);
  }

  /// Runs a series of edits. `expect_documents` updates the collection, or waits for that.
  void run_edits(const std::function<void(std::string_view)>& expect_documents) const {
    expect_documents("a=text d/b=text");
    write_file("d/.b.swp", "saved");
    fs::rename(root / "d/.b.swp", root / "d/b");
    expect_documents("a=text d/b=saved");
    write_file("e/f/c", "new");
    expect_documents("a=text d/b=saved e/f/c=new");
    fs::rename(root / "e", root / "d/g");
    expect_documents("a=text d/b=saved d/g/f/c=new");
    write_file("d/g/f/c", "old");
    expect_documents("a=text d/b=saved d/g/f/c=old");
    fs::rename(root / "d/g", base / "outside");
    expect_documents("a=text d/b=saved");
    run_git("init -q");
    write_file(".gitignore", "d/\n");
    expect_documents("a=text");
    run_git("add -f d/b");
    expect_documents("a=text d/b=saved");
    write_file(".git/info/exclude", "a\n");
    expect_documents("d/b=saved");
    // Another writer adds a source.
    write_file(".notes/plan", "first");
    Collection(create_project_directory(root))
        .index(std::array{root / ".notes/plan"}, {.defer_embedding = true});
    write_file(".notes/plan", "second");
    expect_documents(".notes/plan=second d/b=saved");
    fs::remove_all(root / ".notes");
    expect_documents("d/b=saved");
    write_file(".notes/plan", "third");
    expect_documents(".notes/plan=third d/b=saved");
  }

  static bool wait_until(FunctionRef<bool()> predicate) {
    return poll_until(Clock::now() + std::chrono::seconds(50), predicate);
  }

  static inline const std::string kUserHome = std::getenv("HOME") ? std::getenv("HOME") : "/";
  std::optional<Collection> collection;
};

TEST_F(RefreshTest, TheMonitorSeesEveryKindOfEdit) {
  run_edits([&](std::string_view expected) {
    EXPECT_EQ(refresh_with_monitor().backlog_file_count, 0);
    EXPECT_EQ(format_documents(), expected);
  });
}

TEST_F(RefreshTest, WatchSeesEveryKindOfEditAndEmbeds) {
  const std::jthread watcher(
      [&](const std::stop_token& stop) { collection->watch({.stop = stop}); });
  run_edits([&](std::string_view expected) {
    wait_until([&] { return format_documents() == expected; });
    EXPECT_EQ(format_documents(), expected);
  });
  EXPECT_TRUE(wait_until([&] { return collection->count_pending_passages() == 0; }));
}

TEST_F(RefreshTest, WatchCommitsDuringContinuousWrites) {
  std::atomic<size_t> update_count = 0;
  const std::jthread watcher([&](const std::stop_token& stop) {
    collection->watch({.stop = stop, .defer_embedding = true},
                      [&](const UpdateReport&) { ++update_count; });
  });
  size_t write_count = 0;
  EXPECT_TRUE(wait_until([&] {
    write_file("a", std::to_string(++write_count));
    return update_count >= 3;
  }));
}

TEST_F(RefreshTest, TheMonitorScansOnlyAfterARelevantEvent) {
  write_file(".gitignore", "*.log\nbuild/\n");
  write_files({"run.log", "build/output"});
  // Only a scan counts the unchanged documents.
  EXPECT_EQ(refresh_with_monitor().update.unchanged, 2);
  write_files({"run.log", "build/output", "build/new", ".a.swp"});
  EXPECT_EQ(refresh_with_monitor().update.unchanged, 0);
  write_file("c");
  EXPECT_EQ(refresh_with_monitor().update.unchanged, 2);
  EXPECT_EQ(refresh_with_monitor().update.unchanged, 0);
}

TEST_F(RefreshTest, AQueueOverflowCausesAScan) {
  size_t queue_size = 0;
  std::ifstream("/proc/sys/fs/inotify/max_queued_events") >> queue_size;
  if (queue_size == 0 || queue_size > 1'100'000) GTEST_SKIP() << "queue size " << queue_size;
  write_files({".x", ".y"});
  refresh_with_monitor();
  // The kernel merges equal consecutive events. These irrelevant ones displace that of the edit.
  for (size_t i = 0; i <= queue_size; ++i)
    utimensat(AT_FDCWD, (root / (i % 2 ? ".x" : ".y")).c_str(), nullptr, 0);
  write_file("a", "edited");
  refresh_with_monitor();
  EXPECT_EQ(format_documents(), "a=edited d/b=text");
}

TEST_F(RefreshTest, DoesNotWaitForARunningIndex) {
  write_file("a", "edited");
  fs::remove(root / "d/b");
  std::optional<RefreshReport> report;
  collection->index({&root, 1}, {.on_progress =
                                     [&](size_t, size_t) {
                                       if (!report) report = refresh_with_monitor();
                                     },
                                 .defer_embedding = true});
  EXPECT_EQ(report->backlog_file_count, 2);
  EXPECT_EQ(refresh_with_monitor().backlog_file_count, 0);
}

TEST_F(RefreshTest, TheMonitorContinuesWithABacklog) {
  write_files({"x", "y", "z"});
  for (const size_t expected_count : {2, 1, 0}) {
    EXPECT_EQ(
        collection->refresh({.max_embedded_passages = 0, .monitor = true, .max_file_count = 1})
            .backlog_file_count,
        expected_count);
  }
}

TEST_F(RefreshTest, LeavesASlowDocumentForALaterCall) {
  write_file("page.html", "<p>page</p>");
  write_file("c");
  const RefreshOptions options{.max_embedded_passages = 0, .extraction_timeout = {}};
  const RefreshReport report = collection->refresh(options);
  EXPECT_EQ(report.backlog_file_count, 1);
  EXPECT_EQ(report.update.unreadable, 0);
  EXPECT_EQ(format_documents(), "a=text c=text d/b=text");
  collection->refresh({.max_embedded_passages = 0, .extraction_timeout = std::chrono::minutes(1)});
  EXPECT_EQ(format_documents(), "a=text c=text d/b=text page.html=page");
}

TEST(ExtractionTimeout, CancelsARunningExtraction) {
  const ExtractionTimeout timeout{std::chrono::milliseconds(1), Clock::time_point::max()};
  const auto wait_for_stop = [](const std::stop_token& stop) {
    poll_until(Clock::time_point::max(), [&] { return stop.stop_requested(); });
    throw Cancelled();
  };
  EXPECT_THROW(run_with_timeout(timeout, {}, wait_for_stop), ExtractionTimedOut);
  std::stop_source source;
  source.request_stop();
  EXPECT_THROW(run_with_timeout(timeout, source.get_token(), wait_for_stop), Cancelled);
}

}  // namespace
}  // namespace gnomon::documents
