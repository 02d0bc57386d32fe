#include "search/io/index_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "core/bytes.h"
#include "formats/safetensors_header.h"
#include "search/backend.h"
#include "search/host_segment.h"
#include "search/id_lookup.h"
#include "search/reference_index.h"

namespace gnomon::search_testing {
namespace {

namespace fs = std::filesystem;

constexpr size_t kDimension = 20;
constexpr size_t kRowCount = 70'000;  // Two segments.
const std::vector<RowId> kErasedIds = {69'999, 0, 15, 16, 17, 4000, 65'535, 65'536, 15};

float add_offset(float value, size_t /*row*/, size_t /*column*/) { return value + 3; }

class IndexFile : public testing::Test {
 protected:
  IndexFile() { Index(rows, {}, {Metric::kDot, {Device::Kind::kCpu}}).save(path); }
  ~IndexFile() override { fs::remove(path); }

  Index load_index() const { return Index::load(path, {{Device::Kind::kCpu}}); }
  ByteRange find_tensor(const char* name) const {
    return SafetensorsHeader(File(path, O_RDONLY)).entries.at(name).range;
  }
  void flip_bit(size_t offset) const {
    const File file(path, O_RDWR);
    char byte = 0;
    file.read_at(offset, &byte, 1);
    byte ^= 1;
    file.write_at(offset, {&byte, 1});
  }

  const fs::path path = testing::TempDir() + "index-file-" + std::to_string(getpid());
  RandomEngine random{7};
  Matrix rows = generate_matrix(kRowCount, kDimension, add_offset, random);
  const Matrix queries = generate_matrix(8, kDimension, keep_gaussian, random);
};

TEST_F(IndexFile, WriteAndReadReturnTheHeaderChecksum) {
  const search::IndexSnapshot snapshot = search::read_index(path, 1);
  EXPECT_EQ(snapshot.checksum.size(), 16);
  EXPECT_EQ(search::write_index(path, snapshot, 1), snapshot.checksum);
}

TEST_F(IndexFile, ConcurrentFirstSearchesAgree) {
  const Hits expected = ReferenceIndex{Metric::kDot}.add(rows).search(queries, 20'000);
  const Index index = load_index();
  std::array<std::jthread, 4> threads;
  for (std::jthread& thread : threads)
    thread = std::jthread([&] { EXPECT_TRUE(index.search(queries, {.k = 20'000}) == expected); });
}

TEST_F(IndexFile, ASelectiveFilterLoadsItsRowsOnlyWhenRepeated) {
  std::vector<RowId> ids;
  for (RowId id = 0; id < RowId{kRowCount}; id += 100) ids.push_back(id);
  const Hits expected = ReferenceIndex{Metric::kDot}.add(rows).search(
      queries, 3, [](RowId id, float) { return id % 100 == 0; });
  const auto search_repeatedly = [&](int repeat_count) {
    Index index = load_index();
    index.search(queries);
    for (int i = 0; i < repeat_count; ++i)
      EXPECT_TRUE(index.search(queries, {.k = 3, .filter = ids}) == expected);
    return index;
  };
  const Index searched_once = search_repeatedly(1);
  const Index searched_twice = search_repeatedly(2);
  fs::resize_file(path, 0);
  EXPECT_THROW(searched_once.get(ids), search::CorruptIndexError);
  EXPECT_EQ(searched_twice.get(ids).rows(), ids.size());
}

TEST_F(IndexFile, TruncationKeepsResidentRowsAndThrowsForOthers) {
  // With work stealing, a repeated search can score rows that the first one pruned.
  const Index index = Index::load(path, {.device = {Device::Kind::kCpu}, .threads = 1});
  const Index unused_index = load_index();
  const Hits expected = index.search(queries);
  fs::resize_file(path, 0);
  EXPECT_TRUE(index.search(queries) == expected);
  EXPECT_THROW(index.get(index.ids()), search::CorruptIndexError);
  try {
    unused_index.search(queries);
    FAIL() << "search of a truncated file succeeded";
  } catch (const search::CorruptIndexError& error) {
    EXPECT_EQ(error.path, path);
  }
}

TEST_F(IndexFile, ErasedRowsBecomeZeroVectors) {
  const std::string old_checksum = search::read_index(path, 1).checksum;
  const std::string checksum = search::erase_rows(path, kErasedIds);
  EXPECT_NE(checksum, old_checksum);
  EXPECT_EQ(search::read_index(path, 1).checksum, checksum);
  // The second call verifies the checksum of the quantized vectors, which a search would rebuild.
  EXPECT_EQ(search::erase_rows(path, kErasedIds), checksum);
  EXPECT_EQ(search::erase_rows(path, std::array<RowId, 2>{-5, kRowCount}), checksum);

  for (const RowId id : kErasedIds) std::ranges::fill(rows.row(id), 0.0F);
  const Index index = load_index();
  EXPECT_TRUE(index.get(index.ids()) == rows);
  // The zero vectors are the best hits of the first query, and the worst of the second.
  Matrix opposite_queries(2, kDimension);
  std::ranges::fill(opposite_queries.row(0), -1.0F);
  std::ranges::fill(opposite_queries.row(1), 1.0F);
  EXPECT_TRUE(index.search(opposite_queries) ==
              ReferenceIndex{Metric::kDot}.add(rows).search(opposite_queries, 10));
}

TEST_F(IndexFile, ErasingEveryRowZeroesAllPerRowData) {
  search::erase_rows(path, load_index().ids());
  const std::string content = read_file(path);
  for (const char* tensor : {"vectors", "screen.codes", "screen.terms"}) {
    const auto [offset, size] = find_tensor(tensor);
    EXPECT_GE(content.find_first_not_of('\0', offset), offset + size) << tensor;
  }
  EXPECT_EQ(load_index().search(queries, {.k = 1}).ids, std::vector<RowId>(queries.rows(), 0));
}

TEST_F(IndexFile, TheSavedCentroidDoesNotRevealAnErasedRow) {
  for (const size_t row_count : {1, 500}) {
    const Matrix vectors = generate_matrix(row_count, 384, keep_gaussian, random);
    Index(vectors, {}, {Metric::kDot, {Device::Kind::kCpu}}).save(path);
    search::erase_rows(path, std::array<RowId, 1>{0});
    std::vector<float> estimate(vectors.columns());
    File(path, O_RDONLY)
        .read_at(find_tensor("screen.means").offset, reinterpret_cast<char*>(estimate.data()),
                 view_bytes(estimate).size());
    for (size_t column = 0; column < estimate.size(); ++column) {
      estimate[column] *= static_cast<float>(row_count);
      for (size_t row = 1; row < row_count; ++row) estimate[column] -= vectors.row(row)[column];
    }
    const ReferenceIndex cosine_index{Metric::kCosine};
    EXPECT_LT(compute_reference_score(Metric::kDot, cosine_index.preprocess_vector(estimate),
                                      cosine_index.preprocess_vector(vectors.row(0))),
              0.3);
  }
}

TEST_F(IndexFile, AResidentSegmentSurvivesErasure) {
  const search::IndexSnapshot snapshot = search::read_index(path, 1);
  for (const search::SegmentView& view : snapshot.views) {
    view.segment->ids();
    static_cast<const search::HostSegment&>(*view.segment).get_quantized_vectors();
  }
  search::erase_rows(path, kErasedIds);
  const search::SegmentViews live_views = search::exclude_ids(snapshot.views, kErasedIds);
  const auto is_live = [](RowId id, float) { return std::ranges::count(kErasedIds, id) == 0; };
  const SearchOptions options;
  for (const size_t k : {size_t{10}, search::count_rows(live_views)}) {
    search::ResultHandler results(queries.rows(), k, Metric::kDot, options);
    search::make_cpu_backend(kDimension, Metric::kDot, 2)
        ->search(live_views, {queries.values().data(), queries.rows()}, results);
    EXPECT_TRUE(results.finish() ==
                ReferenceIndex{Metric::kDot}.add(rows).search(queries, k, is_live));
  }
}

TEST_F(IndexFile, ErasureDoesNotRehashCorruptData) {
  for (const char* tensor :
       {"ids", "row_checksums", "segments", "screen.codes", "screen.terms", "screen.means"}) {
    const ByteRange range = find_tensor(tensor);
    flip_bit(range.offset + range.size - 1);
    const std::string content = read_file(path);
    EXPECT_THROW(search::erase_rows(path, kErasedIds), search::CorruptIndexError) << tensor;
    EXPECT_TRUE(read_file(path) == content) << tensor;
    flip_bit(range.offset + range.size - 1);
  }
  flip_bit(find_tensor("vectors").offset + kDimension * sizeof(float));
  search::erase_rows(path, kErasedIds);
  EXPECT_THROW(load_index().get(std::array<RowId, 1>{1}), search::CorruptIndexError);
}

}  // namespace
}  // namespace gnomon::search_testing
