// Search results are compared with digests recorded on x86, so that `./dev test-arm` shows that Arm
// returns the same bits. The inputs use no floating-point library function.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "core/hasher.h"
#include "gnomon/index.h"
#include "instruction_sets.h"

namespace gnomon {
namespace {

/// Returns values in [offset - 1, offset + 1) that have up to 24 significant bits.
Matrix generate_portable_matrix(size_t row_count, size_t dimension, float offset,
                                std::mt19937& generator) {
  Matrix matrix(row_count, dimension);
  for (size_t row = 0; row < row_count; ++row) {
    for (float& value : matrix.row(row))
      value = offset + (static_cast<float>(generator() >> 8) * 0x1p-23F - 1);
  }
  return matrix;
}

template <class AnyHits>
void hash_hits(const AnyHits& hits, Hasher& hasher) {
  hasher.update({reinterpret_cast<const char*>(hits.ids.data()), hits.ids.size() * sizeof(RowId)});
  hasher.update(
      {reinterpret_cast<const char*>(hits.scores.data()), hits.scores.size() * sizeof(float)});
}

/// Returns a digest of the ids and score bits of searches that cover each CPU search path.
uint64_t compute_search_digest(Metric metric) {
  struct Workload {
    size_t row_count;
    size_t dimension;
    size_t query_count;
    float offset;
  };
  constexpr Workload kWorkloads[] = {
      {50, 7, 3, 0}, {300, 129, 40, 0}, {6000, 100, 1, 0}, {6000, 100, 20, 0}, {6000, 33, 20, 50}};
  std::mt19937 generator(1);
  Hasher hasher(0);
  for (const auto [row_count, dimension, query_count, offset] : kWorkloads) {
    const Index index(generate_portable_matrix(row_count, dimension, offset, generator), {},
                      {.metric = metric, .device = Device::parse("cpu")});
    const Matrix queries = generate_portable_matrix(query_count, dimension, offset, generator);
    hash_hits(index.search(queries, {.k = 1}), hasher);
    hash_hits(index.search(queries, {.k = 5, .diversity = Diversity{}}), hasher);
    const Hits hits = index.search(queries, {.k = 40});
    hash_hits(hits, hasher);
    RangeSearchOptions options;
    (metric == Metric::kL2 ? options.max_distance : options.min_score) = hits.scores[20];
    hash_hits(index.range_search(queries, options), hasher);
  }
  return hasher.get_digest();
}

TEST(SearchPortability, IdsAndScoreBitsEqualThoseRecordedOnX86) {
  for_each_instruction_set([] {
    EXPECT_EQ(compute_search_digest(Metric::kCosine), 12003562632263043077U);
    EXPECT_EQ(compute_search_digest(Metric::kDot), 8646217632152090425U);
    EXPECT_EQ(compute_search_digest(Metric::kL2), 4728628355266527526U);
  });
}

TEST(SearchPortability, SignedZerosAndEqualInfinitiesTieByAscendingId) {
  // The products with the query underflow to -0 or +0, or overflow.
  const Matrix rows({0, -1e-30F, -3e38F, 0, 3e38F, 0, 0, 1e-30F, 2e38F, 0, -2e38F, 0, 0, -1e-30F},
                    7, 2);
  const std::vector<RowId> ids = {4, 7, 2, 5, 1, 6, 3};
  for_each_instruction_set([&] {
    const Index index(rows, ids, {.metric = Metric::kDot, .device = Device::parse("cpu")});
    const Hits hits = index.search(Matrix({4, 1e-30F}, 1, 2));
    EXPECT_EQ(hits.ids, (std::vector<RowId>{1, 2, 3, 4, 5, 6, 7}));
    EXPECT_EQ(hits.scores, (std::vector<float>{INFINITY, INFINITY, 0, 0, 0, -INFINITY, -INFINITY}));
  });
}

}  // namespace
}  // namespace gnomon
