#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>

#include "gnomon/gnomon.h"

namespace gnomon {
namespace {

/// Exercises every cache and pool that threads share, so that ThreadSanitizer checks them.
TEST(Concurrency, ThreadsShareACollectionAndItsModel) {
  const auto directory =
      std::filesystem::path(testing::TempDir()) / ("gnomon-threads-" + std::to_string(getpid()));
  std::filesystem::create_directories(directory);
  {
    Collection collection(directory / "c.db", {.model = {std::string(kDefaultModel)},
                                               .wait = std::chrono::minutes(10)});
    const auto embed_upsert_and_search = [&](const std::string& word) {
      const Embedder& embedder = collection.embedder();
      const std::string text = word + " naïve Ελλάδα 中文 zyxwv";
      const std::vector<std::string_view> texts(3, text);
      const Matrix vectors = embedder.embed(texts);
      EXPECT_TRUE(std::ranges::equal(vectors.row(0), vectors.row(2)));
      EXPECT_TRUE(embedder.tokenizer()->decode(embedder.tokenizer()->encode(word, {false})) ==
                  word);
      collection.upsert(std::array{Document{word, text}});
      EXPECT_EQ(collection.search(word, {.k = 1}).at(0).id, word);
    };
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (const char* word : {"apple", "river", "violin", "tractor"})
      threads.emplace_back(embed_upsert_and_search, word);
    threads.clear();
    EXPECT_EQ(collection.size(), 4);
  }
  std::filesystem::remove_all(directory);
}

/// Each search must see one commit, although writes erase rows from the files that it reads.
TEST(Concurrency, SearchesSeeAtomicCommitsWhileSegmentsChange) {
  constexpr size_t kDocumentCount = 1100, kReplacedCount = 100;
  const auto directory =
      std::filesystem::path(testing::TempDir()) / ("gnomon-segments-" + std::to_string(getpid()));
  std::filesystem::create_directories(directory);
  {
    const CollectionOptions options{.model = {std::string(kDefaultModel)},
                                    .wait = std::chrono::minutes(10)};
    Collection collection(directory / "c.db", options);
    // Stored vectors are reused, so the model runs only here and for queries.
    collection.upsert(std::array{Document{"0", "cat"}, Document{"1", "cat nap"}});
    const auto upsert_range = [&](size_t first, size_t count, const char* text) {
      std::vector<Document> documents;
      for (size_t id = first; id < first + count; ++id)
        documents.push_back({std::to_string(id), text, R"({"pet": true})"});
      collection.upsert(documents);
    };
    upsert_range(0, kDocumentCount, "cat");
    const auto search_repeatedly = [&](const std::stop_token& stop, bool reopens) {
      do {
        const Collection reader = reopens ? Collection(directory / "c.db", options) : collection;
        const QueryOptions query{.k = 2 * kDocumentCount, .where = R"({"pet": true})"};
        const auto hits = reader.search("cat", query);
        EXPECT_EQ(hits.size(), kDocumentCount);
        const auto is_replaced = [](const PassageHit& hit) { return hit.passage.text != "cat"; };
        EXPECT_EQ(std::ranges::count_if(hits, is_replaced) % kReplacedCount, 0);
      } while (!stop.stop_requested());
    };
    const std::jthread first_reader(search_repeatedly, false);
    const std::jthread second_reader(search_repeatedly, false);
    const std::jthread reopening_reader(search_repeatedly, true);
    for (size_t first = 0; first < kDocumentCount; first += kReplacedCount)
      upsert_range(first, kReplacedCount, "cat nap");
  }
  std::filesystem::remove_all(directory);
}

}  // namespace
}  // namespace gnomon
