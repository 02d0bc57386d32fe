// These tests act within progress callbacks, whose rate the Python module limits.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>
#include <random>

#include "collection/temporary_directory.h"
#include "core/bytes.h"
#include "core/files.h"
#include "gnomon/collection.h"
#include "gnomon/error.h"

namespace gnomon {
namespace {

class PendingVectors : public testing::Test {
 protected:
  using Path = std::filesystem::path;
  using ScoredIds = std::vector<std::pair<int, float>>;

  /// Writes a static model with a random vector for each letter.
  PendingVectors() {
    std::string vocabulary = R"("[UNK]": 0)";
    for (int index = 0; index < 26; ++index) {
      vocabulary += fmt::format(R"(, "{0}": {1}, "##{0}": {2})", static_cast<char>('a' + index),
                                1 + 2 * index, 2 + 2 * index);
    }
    write_file("model/tokenizer.json",
               R"({"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "WordPiece",
                   "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                   "max_input_chars_per_word": 100, "vocab": {)" +
                   vocabulary + "}}}");
    write_file("model/config.json", R"({"model_type": "model2vec", "normalize": true})");
    std::vector<float> weights(53 * 24);
    for (float& weight : weights) weight = std::normal_distribution<float>()(generator_);
    const std::string header = fmt::format(
        "{:<128}", R"({"embeddings":{"dtype":"F32","shape":[53,24],"data_offsets":[0,5088]}})");
    const uint64_t header_size[] = {header.size()};
    write_file("model/model.safetensors",
               std::string(view_bytes(header_size)).append(header).append(view_bytes(weights)));
  }

  Path get_path(const Path& name) const { return directory_.path() / name; }

  void write_file(const Path& name, std::string_view content) const {
    std::filesystem::create_directories(get_path(name).parent_path());
    std::ofstream(get_path(name), std::ios::binary) << content;
  }

  Collection open_collection(const Path& name = "c.db") const {
    return Collection(get_path(name), {.model = {get_path("model")}, .wait = {}});
  }

  UpdateReport index_directory(Collection& collection, const Path& name = "data",
                               const UpdateOptions& options = {.defer_embedding = true}) const {
    return collection.index(std::array{get_path(name)}, options);
  }

  /// Record i has the id i and the text `texts_[i]`. About 500 records fill the first batch.
  Collection index_records(int count) {
    std::string lines;
    for (int id = 0; id < count; ++id) {
      std::string& text = texts_.emplace_back(125, ' ');
      for (size_t i = 0; i < text.size(); ++i) {
        if (i % 6 != 5) text[i] = static_cast<char>('a' + generator_() % 26);
      }
      lines += fmt::format("{{\"id\": {}, \"text\": \"{}\", \"parity\": {}}}\n", id, text, id % 2);
    }
    write_file("data/r.jsonl", lines);
    Collection collection = open_collection();
    index_directory(collection);
    return collection;
  }

  /// Cancels `embed_pending` after its first commit, and returns the passage count of that commit.
  static int embed_one_batch(Collection& collection) {
    const size_t initial_count = collection.count_pending_passages();
    const auto cancel = [&](size_t /*completed_count*/, size_t /*total_count*/) {
      if (collection.count_pending_passages() < initial_count) throw Cancelled();
    };
    EXPECT_THROW(collection.embed_pending({.on_progress = cancel}), Cancelled);
    return static_cast<int>(initial_count - collection.count_pending_passages());
  }

  static std::vector<PassageHit> list_hits(const Collection& collection, const char* where = "") {
    return collection.search("a", {.k = 1'000'000, .mode = SearchMode::kVector, .where = where});
  }

  static ScoredIds list_scores(const Collection& collection, const char* where = "") {
    ScoredIds scores;
    for (const PassageHit& hit : list_hits(collection, where))
      scores.emplace_back(std::stoi(hit.id), hit.score);
    return scores;
  }

  /// Returns the size of each file of the collection c.db whose name starts with `prefix`.
  std::map<Path, size_t> list_files(std::string_view prefix) const {
    std::map<Path, size_t> sizes;
    for (const auto& entry : std::filesystem::directory_iterator(directory_.path())) {
      if (entry.path().filename().native().starts_with(prefix)) sizes[entry] = entry.file_size();
    }
    return sizes;
  }

  collection::TemporaryDirectory directory_;
  std::mt19937 generator_{0};
  std::vector<std::string> texts_;
};

TEST_F(PendingVectors, ReadersSeeEachCommit) {
  Collection collection = index_records(4000);
  Collection reference = open_collection("reference.db");
  index_directory(reference, "data", {});
  const Collection reader = open_collection();
  int embedded_count = 0;
  for (int step = 0; step < 5; ++step) {
    embedded_count += embed_one_batch(collection);
    for (const char* where : {"", R"({"parity": 1})"}) {
      ScoredIds expected = list_scores(reference, where);
      std::erase_if(expected, [&](const auto& hit) { return hit.first >= embedded_count; });
      EXPECT_EQ(list_scores(reader, where), expected);
      EXPECT_EQ(list_scores(open_collection(), where), expected);
    }
    for (const int id : {embedded_count - 1, embedded_count}) {
      const std::string where = fmt::format(R"({{"parity": {}}})", id % 2);
      for (const QueryOptions& options :
           {QueryOptions{}, {.where = where}, {.diversity = Diversity{0.5}}}) {
        const PassageHit hit = reader.search(texts_[id], options).at(0);
        EXPECT_EQ(hit.id, std::to_string(id));
        EXPECT_EQ(hit.vector_score.has_value(), id < embedded_count);
      }
    }
  }
  EXPECT_EQ(collection.embed_pending(), 4000 - embedded_count);
  EXPECT_EQ(list_scores(reader), list_scores(reference));
  EXPECT_EQ(reader.search(texts_[0]).at(1).score, reference.search(texts_[0]).at(1).score);
}

TEST_F(PendingVectors, VectorFilesGrowGeometrically) {
  Collection collection = index_records(16'000);
  std::map<Path, size_t> written_files;
  while (collection.count_pending_passages() > 0) {
    embed_one_batch(collection);
    written_files.merge(list_files("c.db-vectors-"));
  }
  size_t written_size = 0, final_size = 0;
  for (const auto& [path, size] : written_files) written_size += size;
  for (const auto& [path, size] : list_files("c.db-vectors-")) final_size += size;
  EXPECT_GT(final_size, 16'000 * 24 * sizeof(float));
  EXPECT_LT(written_size, 4 * final_size);
}

TEST_F(PendingVectors, RemovalErasesSavedUnsavedAndPendingPassages) {
  Collection collection = index_records(4000);
  int embedded_count = 0;
  while (embedded_count < 3000 && list_files("c.db-vectors-").empty())
    embedded_count += embed_one_batch(collection);
  const auto vector_files = list_files("c.db-vectors-");
  embedded_count += embed_one_batch(collection);
  ASSERT_EQ(list_files("c.db-vectors-"), vector_files);
  const int removed_ids[] = {0, embedded_count - 1, embedded_count};
  for (const int id : removed_ids) EXPECT_EQ(collection.remove(std::array{std::to_string(id)}), 1);
  EXPECT_EQ(list_hits(collection).size(), embedded_count - 2);

  std::string content;
  for (const auto& [path, size] : list_files("c.db")) content += read_file(path);
  for (const int id : {removed_ids[0], removed_ids[1], removed_ids[2], 1}) {
    const std::string_view text = texts_[id];
    const Matrix vector = collection.embedder().embed_document(std::span(&text, 1));
    EXPECT_EQ(content.find(text) != content.npos, id == 1);
    EXPECT_EQ(content.find(view_bytes(vector.values())) != content.npos, id == 1);
  }
  EXPECT_EQ(collection.embed_pending(), 4000 - embedded_count - 1);
}

TEST_F(PendingVectors, AnotherIndexRunProceedsDuringTheVectorPhase) {
  for (const char* name : {"data/a.txt", "data/b.txt", "data/c.txt"}) write_file(name, name);
  Collection collection = open_collection(), other = open_collection();
  std::optional<UpdateReport> report;
  size_t last_size = 0;
  const auto edit_files = [&](size_t completed_size, size_t total_size) {
    EXPECT_LE(std::exchange(last_size, completed_size), completed_size);
    if (report || other.size() == 0) return;
    EXPECT_LT(completed_size, total_size);
    std::filesystem::remove(get_path("data/a.txt"));
    write_file("data/b.txt", "edited");
    report = index_directory(other);
  };
  index_directory(collection, "data", {.on_progress = edit_files});
  ASSERT_TRUE(report);
  EXPECT_EQ(std::pair(report->changed, report->removed), std::pair(size_t{1}, size_t{1}));
  EXPECT_EQ(last_size, 30);
  EXPECT_EQ(list_hits(collection).size(), 2);
  EXPECT_NEAR(collection.search("edited", {.mode = SearchMode::kVector}).at(0).score, 1, 1e-5);
}

TEST_F(PendingVectors, AConcurrentCallEmbedsClaimedPassagesLast) {
  Collection collection = index_records(1500), other = open_collection();
  bool has_run = false;
  const auto embed_concurrently = [&](size_t /*completed_count*/, size_t /*total_count*/) {
    if (std::exchange(has_run, true)) return;
    const int embedded_count = embed_one_batch(other);
    EXPECT_EQ(std::ranges::min(list_scores(other)).first, embedded_count);
    EXPECT_EQ(other.embed_pending(), 1500 - embedded_count);
  };
  collection.embed_pending({.on_progress = embed_concurrently});
  EXPECT_TRUE(has_run);
  EXPECT_EQ(list_hits(collection).size(), 1500);
}

TEST_F(PendingVectors, AReplacedFileGetsNoVectorOfAnotherText) {
  write_file("data/a.txt", "original");
  write_file("other/a.txt", "replacement");
  {
    Collection replacement = open_collection("replacement.db");
    index_directory(replacement, "other");
  }
  Collection collection = open_collection();
  index_directory(collection);
  collection.embed_pending({.on_progress = [&](size_t /*completed_count*/, size_t /*total_count*/) {
    if (is_file(get_path("replacement.db")))
      std::filesystem::rename(get_path("replacement.db"), get_path("c.db"));
  }});
  EXPECT_NEAR(collection.search("replacement", {.mode = SearchMode::kVector}).at(0).score, 1, 1e-5);
}

}  // namespace
}  // namespace gnomon
