#include "gnomon/collection.h"

#include <gtest/gtest.h>

#include <fstream>

#include "collection/temporary_directory.h"
#include "gnomon/error.h"

namespace gnomon {
namespace {

TEST(Collection, PersistsDocumentsAndACancelledUpsertChangesNothing) {
  const std::filesystem::path path = testing::TempDir() + std::to_string(getpid()) + ".db";
  const Document documents[] = {{"cat", "Cats purr.", R"({"legs":4})"}, {"bird", "Birds sing."}};
  EXPECT_EQ(Collection(path, {.model = {std::string(kDefaultModel)}}).upsert(documents).added, 2);
  {
    Collection collection(path, {.create = false});
    const std::stop_source source;
    source.request_stop();
    const Document changed[] = {{"cat", "Cats hiss."}};
    EXPECT_THROW(collection.upsert(changed, {.stop = source.get_token()}), Cancelled);
    EXPECT_EQ(collection.get("cat"), documents[0]);
    EXPECT_EQ(collection.search("a song").at(0).id, "bird");
    EXPECT_EQ(collection.search("a song", {.where = R"({"legs": 4})"}).at(0).id, "cat");
    EXPECT_THROW(
        collection.search("cats", {.mode = SearchMode::kKeyword, .stop = source.get_token()}),
        Cancelled);
    EXPECT_EQ(collection.search("a song", {.under = std::vector<std::filesystem::path>()}).size(),
              0);
    EXPECT_EQ(collection.search("a song", {.under = {"/notes"}}).size(), 0);
    EXPECT_EQ(collection.search("a song", {.under = {}}).size(), 2);
  }
  std::filesystem::remove(path);
}

TEST(Collection, ACancelledCopyLeavesNoFileAndCloseAppliesToEveryHandle) {
  const collection::TemporaryDirectory directory;
  Collection collection(kTemporaryCollectionPath, {.metric = Metric::kDot});
  const Document documents[] = {{"cat", "Cats purr."}, {"bird", "Birds sing."}};
  const Matrix vectors({2, 0, 0, 3}, 2, 2);
  collection.upsert(documents, vectors);
  EXPECT_EQ(collection.search_batch({}, vectors).at(1).at(0).score, 9);
  EXPECT_EQ(collection.list({.after = "bird"}), std::vector{documents[0]});
  EXPECT_THROW(collection.remove_matching({}), InvalidArgument);
  const std::stop_source source;
  source.request_stop();
  EXPECT_THROW(collection.copy(directory.path() / "c.db", {}, {.stop = source.get_token()}),
               Cancelled);
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));
  Collection(collection).close();
  EXPECT_THROW(collection.count(), InvalidArgument);
}

TEST(FileSearch, AppliesGlobsAndMinScore) {
  const collection::TemporaryDirectory directory;
  std::filesystem::create_directory(directory.path() / "old");
  for (const char* name : {"a.md", "b.txt", "old/c.md"})
    std::ofstream(directory.path() / name) << "Cats purr.";
  std::ofstream(directory.path() / "d.md") << "The tax return is due.";
  const Embedder embedder{std::string(kDefaultModel)};
  FileSearchOptions options{.include = {"*.md"}, .exclude = {"/old"}};
  const auto search = [&] {
    return search_files(embedder, "Cats purr.", std::span(&directory.path(), 1), options);
  };
  EXPECT_EQ(search().size(), 2);
  options.min_score = 0.9F;
  const std::vector<PassageHit> hits = search();
  ASSERT_EQ(hits.size(), 1);
  EXPECT_EQ(hits[0].path.filename(), "a.md");
}

}  // namespace
}  // namespace gnomon
