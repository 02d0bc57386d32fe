#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <numeric>
#include <thread>

#include "devices.h"
#include "search/reference_index.h"

namespace gnomon::search_testing {
namespace {

using Search = EachDevice;
GNOMON_ON_EACH_DEVICE(Search);

TEST_P(Search, MatchesReferenceOnAdversarialData) {
  RandomEngine random(1);
  for (const auto& [name, distribution] : kDistributions) {
    for (const size_t dimension : {1, 2, 3, 5, 33, 130, 4096}) {
      SCOPED_TRACE(testing::Message() << name << ", dimension " << dimension);
      const Matrix rows = generate_matrix(1 + random() % (dimension < 4096 ? 2500 : 200), dimension,
                                          distribution, random);
      const Matrix queries = generate_matrix(1 + random() % (dimension < 4096 ? 40 : 9), dimension,
                                             random() % 3 ? distribution : keep_gaussian, random);
      const size_t k = std::array{1, 10, 100, 5000}[random() % 4];
      for (const Metric metric : kMetrics) {
        const Hits expected = ReferenceIndex{metric}.add(rows).search(queries, k);
        for_each_kernel([&] {
          EXPECT_TRUE(Index(rows, {}, {metric, device}).search(queries, {.k = k}) == expected);
        });
      }
    }
  }
}

TEST_P(Search, MatchesReferenceOnLargeAdversarialData) {
  RandomEngine random(2);
  for (const auto& [name, distribution] : kDistributions) {
    SCOPED_TRACE(name);
    const Matrix rows = generate_matrix(40'000, 16, distribution, random);
    const Matrix queries = generate_matrix(9, 16, distribution, random);
    const auto metric = kMetrics[random() % 3];
    EXPECT_TRUE(Index(rows, {}, {metric, device}).search(queries) ==
                ReferenceIndex{metric}.add(rows).search(queries, 10));
  }
}

/// Every quantization error lowers the estimate of the best row, 998, and raises that of row 0. The
/// other rows are zero, since the search falls back to brute force if too few rows are pruned.
TEST_P(Search, FindsARowWithWorstCaseQuantizationError) {
  constexpr size_t kDimension = 201;
  Matrix rows(1000, kDimension);
  std::ranges::fill(rows.row(0), 10.51F);
  std::ranges::fill(rows.row(998), 10.49F);
  std::ranges::fill(rows.row(998).last(5), 11.49F);
  for (const size_t i : {0, 998}) {
    rows.row(i)[0] = 127;
    std::ranges::transform(rows.row(i), rows.row(i + 1).begin(), std::negate());
  }
  Matrix query(1, kDimension);
  std::ranges::fill(query.values().subspan(1), 1.0F);
  for_each_kernel([&] {
    EXPECT_EQ(Index(rows, {}, {Metric::kDot, device}).search(query, {.k = 1}).ids[0], 998);
  });
}

/// Most rows of a query's cluster are candidates, and with little noise their scores are tied.
TEST_P(Search, MatchesReferenceOnTightClusters) {
  constexpr size_t kDimension = 37;
  constexpr size_t kRowCount = 6000;
  RandomEngine random(7);
  for (size_t trial = 0; trial < 36; ++trial) {
    SCOPED_TRACE(trial);
    const Metric metric = kMetrics[trial % 3];
    const size_t cluster_count = std::array{1, 3, 20}[trial / 3 % 3];
    const float noise = std::array{0.0F, 1e-7F, 1e-3F, 3e-2F}[trial / 9];
    const Matrix centers = generate_matrix(cluster_count, kDimension, keep_gaussian, random);
    const auto generate_members = [&](size_t row_count, bool is_sorted) {
      Matrix members = generate_matrix(row_count, kDimension, keep_gaussian, random);
      for (size_t row = 0; row < row_count; ++row) {
        const auto center =
            centers.row(is_sorted ? row * cluster_count / row_count : random() % cluster_count);
        for (size_t i = 0; i < kDimension; ++i)
          members.row(row)[i] = center[i] + noise * members.row(row)[i];
      }
      return members;
    };
    std::vector<RowId> ids(kRowCount);
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::rotate(ids, ids.begin() + static_cast<ptrdiff_t>(random() % kRowCount));
    ReferenceIndex reference{metric};
    Index index(kDimension, {metric, device, 1 + random() % 3});
    for (const auto segment_ids : {std::span(ids).first(4500), std::span(ids).subspan(4500)}) {
      const Matrix rows = generate_members(segment_ids.size(), random() % 2 == 0);
      reference.add(rows, segment_ids);
      index.add(rows, segment_ids);
    }
    std::erase_if(ids, [&](RowId id) { return id % 7 != 0; });
    index.remove(ids);
    const Matrix queries = random() % 3 == 0 ? generate_matrix(7, kDimension, keep_gaussian, random)
                                             : generate_members(7, false);
    const Hits expected =
        reference.search(queries, 10, [](RowId id, float /*score*/) { return id % 7 != 0; });
    for_each_kernel([&] { EXPECT_TRUE(index.search(queries) == expected); });
  }
}

/// On a CPU, a batch of queries on few rows uses int16 codes.
TEST_P(Search, MatchesReferenceForBatchesOnFewRows) {
  RandomEngine random(8);
  for (const auto& [name, distribution] : kDistributions) {
    for (const Metric metric : kMetrics) {
      const size_t dimension = 1 + random() % 70;
      const Matrix rows = generate_matrix(1 + random() % 300, dimension, distribution, random);
      const Matrix queries =
          generate_matrix(53, dimension, random() % 3 ? distribution : keep_gaussian, random);
      const size_t k = std::array{1, 10, 30}[random() % 3];
      const Hits expected = ReferenceIndex{metric}.add(rows).search(queries, k);
      const Index index(rows, {}, {metric, device});
      for_each_kernel([&] {
        EXPECT_TRUE(index.search(queries, {.k = k}) == expected) << name << ", " << name_of(metric);
      });
    }
  }
}

TEST_P(Search, IsIndependentOfBatchSizesAndThreadCount) {
  RandomEngine random(3);
  const Matrix rows = generate_matrix(70'000, 24, add_drift, random);
  const Matrix queries = generate_matrix(170, 24, keep_gaussian, random);
  const Hits expected = ReferenceIndex{Metric::kDot}.add(rows).search(queries, 20);
  for (const size_t thread_count : {1, 3, 7, 16}) {
    Index index(24, {Metric::kDot, device, thread_count});
    for (size_t offset = 0; offset < rows.rows();) {
      const size_t row_count =
          std::min<size_t>(1 + random() % (1 << random() % 17), rows.rows() - offset);
      index.add({rows.values().subspan(offset * 24, row_count * 24), 24});
      offset += row_count;
    }
    EXPECT_TRUE(index.search(queries, {.k = 20}) == expected);
  }
}

TEST_P(Search, SupportsLargeQueryBatches) {
  RandomEngine random(4);
  const Matrix rows = generate_matrix(30, 4, keep_gaussian, random);
  const Matrix queries = generate_matrix(70'000, 4, keep_gaussian, random);
  EXPECT_TRUE(Index(rows, {}, {.device = device}).search(queries, {.k = 2}) ==
              ReferenceIndex{Metric::kCosine}.add(rows).search(queries, 2));
}

using GpuSearch = EachDevice;
INSTANTIATE_TEST_SUITE_P(On, GpuSearch, testing::Values("cuda"));

/// Launches every search kernel on inputs that are small enough for compute-sanitizer. At the
/// larger dimension, 130 queries do not fit in shared memory.
TEST_P(GpuSearch, MatchesTheCpuWithEachKernel) {
  RandomEngine random(5);
  const std::vector<RowId> allowed_ids = {3, 14, 159, 2653};
  for (const size_t dimension : {41, 1300}) {
    const Matrix rows = generate_matrix(3000, dimension, keep_gaussian, random);
    const Index gpu_index(rows, {}, {.device = device});
    const Index cpu_index(rows, {}, {.device = {Device::Kind::kCpu}});
    for (const size_t query_count : {2, 130}) {
      const Matrix queries = generate_matrix(query_count, dimension, keep_gaussian, random);
      for (const SearchOptions& options :
           {SearchOptions{.k = 1}, {.k = 520}, {.filter = std::span(allowed_ids)}}) {
        EXPECT_TRUE(gpu_index.search(queries, options) == cpu_index.search(queries, options))
            << "dimension " << dimension << ", " << query_count << " queries, k " << options.k;
      }
    }
  }
}

/// With 300 queries and large k, a search has several tiles, and f16 codes.
TEST_P(GpuSearch, MatchesTheCpuForLargeBatchesOfAdversarialData) {
  RandomEngine random(6);
  for (const auto& [name, distribution] : kDistributions) {
    const Matrix rows = generate_matrix(30'000, 70, distribution, random);
    const Matrix queries = generate_matrix(300, 70, distribution, random);
    for (const Metric metric : {Metric::kDot, Metric::kL2}) {
      const Index gpu_index(rows, {}, {metric, device});
      const Index cpu_index(rows, {}, {metric, {Device::Kind::kCpu}});
      for (const size_t k : {100, 4096})
        EXPECT_TRUE(gpu_index.search(queries, {.k = k}) == cpu_index.search(queries, {.k = k}))
            << name << ", " << name_of(metric) << ", k " << k;
    }
  }
}

/// Applies the same random mutations to an Index and a ReferenceIndex.
class DifferentialTester {
 public:
  DifferentialTester(unsigned seed, Device device)
      : random_(seed),
        dimension_(1 + random_() % 70),
        reference_{kMetrics[seed % 3]},
        index_(dimension_, {reference_.metric, device}) {}
  ~DifferentialTester() { std::filesystem::remove(path_); }

  void apply_random_mutation() {
    const size_t action = random_() % 6;
    if (action < 3) return add_rows(action);
    if (action < 5) return remove_rows();
    index_.save(path_);
    index_ = Index::load(path_, {index_.device()});
  }

  void compare_with_reference() {
    ASSERT_EQ(index_.size(), reference_.rows.size());
    const Matrix queries = generate_matrix(1 + random_() % 9, dimension_, keep_gaussian, random_);
    SearchOptions options{.k = 1 + random_() % (1 << random_() % 9)};
    const std::vector<RowId> allowed_ids = sample_ids();
    std::vector<uint8_t> bits(random_() % 600);
    std::ranges::generate(bits, [&] { return random_(); });
    const size_t filter_kind = random_() % 3;
    options.filter = filter_kind == 0   ? Filter()
                     : filter_kind == 1 ? Filter(allowed_ids)
                                        : Filter(IdBitmap{bits});
    if (random_() % 3 == 0) {
      if (reference_.metric == Metric::kL2) {
        options.max_distance = 1.5F * static_cast<float>(dimension_);
      } else {
        options.min_score = 0.3F;
      }
    }
    const auto is_allowed = [&](RowId id, float score) {
      const bool has_bit =
          id >= 0 && static_cast<size_t>(id) < 8 * bits.size() && (bits[id / 8] >> id % 8 & 1) != 0;
      return score >= options.min_score.value_or(-INFINITY) &&
             score <= options.max_distance.value_or(INFINITY) &&
             (filter_kind == 0 ||
              (filter_kind == 1 ? std::ranges::binary_search(allowed_ids, id) : has_bit));
    };
    EXPECT_TRUE(index_.search(queries, options) ==
                reference_.search(queries, options.k, is_allowed));
    for (const RowId id : std::span(allowed_ids).first(std::min<size_t>(allowed_ids.size(), 5))) {
      ASSERT_EQ(index_.contains(id), reference_.rows.contains(id));
      EXPECT_TRUE(!index_.contains(id) ||
                  std::ranges::equal(index_.get({&id, 1}).values(), reference_.rows[id]));
    }
  }

 private:
  /// Returns sorted ids, including duplicates and unknown ids.
  std::vector<RowId> sample_ids() {
    const size_t inverse_rate = 1 << random_() % 8;
    std::vector<RowId> ids = {-7, -7, largest_id_ + 1};
    for (const auto& [id, row] : reference_.rows) {
      if (random_() % (inverse_rate + 1) == 0) ids.push_back(id);
    }
    std::ranges::sort(ids);
    return ids;
  }

  /// `mode` 0 passes explicit ids, 1 uses sequential ids, and 2 also moves the matrix into the
  /// index.
  void add_rows(size_t mode) {
    Matrix rows = generate_matrix(random_() % (1 << random_() % 12), dimension_,
                                  kDistributions[random_() % 7].second, random_);
    std::vector<RowId> ids;
    while (ids.size() < rows.rows()) {
      const RowId id = mode == 0 ? static_cast<RowId>(random_() % 40'000) - 9000 : largest_id_ + 1;
      if (reference_.rows.try_emplace(id).second)
        largest_id_ = std::max(largest_id_, ids.emplace_back(id));
    }
    reference_.add(rows, ids);
    mode == 2 ? index_.add(std::move(rows))
              : index_.add(rows, std::span(ids).first(mode == 0 ? ids.size() : 0));
  }

  void remove_rows() {
    const std::vector<RowId> ids = sample_ids();
    size_t removed_count = 0;
    for (const RowId id : ids) removed_count += reference_.rows.erase(id);
    EXPECT_EQ(index_.remove(ids), removed_count);
  }

  RandomEngine random_;
  size_t dimension_;
  ReferenceIndex reference_;
  Index index_;
  RowId largest_id_ = -1;
  std::filesystem::path path_ = testing::TempDir() + "index-" + std::to_string(getpid());
};

TEST_P(Search, MatchesReferenceAfterRandomMutations) {
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    for_each_kernel([&] {
      DifferentialTester tester(seed, device);
      for (int step = 0; step < 40 && !HasFailure(); ++step) {
        tester.apply_random_mutation();
        tester.compare_with_reference();
      }
    });
  }
}

TEST_P(Search, ObservesConcurrentMutationsAtomically) {
  RandomEngine random(5);
  const Matrix rows = generate_matrix(10, 8, keep_gaussian, random);
  Index index(8, {.device = device});
  std::atomic<bool> is_done = false;
  const auto search_until_done = [&] {
    while (!is_done) EXPECT_EQ(index.search(rows, {.k = 500}).per_query % 10, 0);
  };
  const std::jthread readers[] = {std::jthread(search_until_done), std::jthread(search_until_done)};
  for (int i = 0; i < 60; ++i) {
    index.add(rows);
    if (i % 2 == 1) index.remove(std::span<const RowId>(index.ids()).first(10));
  }
  is_done = true;
  EXPECT_EQ(index.size(), 300);
}

TEST_P(Search, RejectedAddLeavesTheIndexUnchanged) {
  Index index(Matrix({1, 0, 0, 1}, 2, 2), std::vector<RowId>{7, 3}, {.device = device});
  Matrix non_finite_rows({2, 2, INFINITY, 1}, 2, 2);
  EXPECT_THROW(index.add(non_finite_rows), InvalidArgument);
  EXPECT_THROW(index.add(std::move(non_finite_rows)), InvalidArgument);
  EXPECT_EQ(non_finite_rows, Matrix({2, 2, INFINITY, 1}, 2, 2));  // NOLINT(bugprone-use-after-move)
  EXPECT_THROW(index.add(Matrix({1, 1}, 1, 2), std::vector<RowId>{3}), InvalidArgument);
  EXPECT_THROW(index.add(Matrix({1, 1, 1}, 1, 3)), InvalidArgument);
  index.add(Matrix({1, 1}, 1, 2));
  EXPECT_EQ(index.search(Matrix({1, 1}, 1, 2)).ids, (std::vector<RowId>{8, 3, 7}));
}

TEST_P(Search, ThrowsWhenCancelled) {
  std::stop_source stop;
  stop.request_stop();
  const Matrix rows({1, 2}, 1, 2);
  EXPECT_THROW(Index(rows, {}, {.device = device}).search(rows, {.stop = stop.get_token()}),
               Cancelled);
}

TEST(Index, AdoptsAMovedMatrixWithoutCopying) {
  Matrix rows({3, 4}, 1, 2);
  const float* values = rows.values().data();
  const Index index(std::move(rows), {}, {.device = {Device::Kind::kCpu}});
  EXPECT_EQ(values[0], 0.6F);
}

}  // namespace
}  // namespace gnomon::search_testing
