#include "search/range_search.h"

#include <numeric>

#include "devices.h"
#include "search/reference_index.h"

namespace gnomon::search_testing {
namespace {

using RangeSearch = EachDevice;
GNOMON_ON_EACH_DEVICE(RangeSearch);

using Groups = std::vector<std::vector<RowId>>;

RangeSearchOptions make_range_options(Metric metric, float threshold) {
  RangeSearchOptions options;
  (metric == Metric::kL2 ? options.max_distance : options.min_score) = threshold;
  return options;
}

RangeHits search_reference_range(const ReferenceIndex& reference, const Matrix& queries,
                                 float threshold) {
  const Hits hits = reference.search(queries, SIZE_MAX, [&](RowId /*id*/, float score) {
    return reference.metric == Metric::kL2 ? score <= threshold : score >= threshold;
  });
  RangeHits range_hits{{0}, {}, {}};
  for (size_t query = 0; query < hits.queries; ++query) {
    for (size_t i = query * hits.per_query; i < query * hits.per_query + hits.counts[query]; ++i) {
      range_hits.ids.push_back(hits.ids[i]);
      range_hits.scores.push_back(hits.scores[i]);
    }
    range_hits.offsets.push_back(range_hits.ids.size());
  }
  return range_hits;
}

/// Breadth-first search over all pairs.
Groups find_reference_groups(const ReferenceIndex& reference, float threshold) {
  auto unvisited_rows = reference.rows;
  Groups groups;
  while (!unvisited_rows.empty()) {
    std::vector<RowId> group = {unvisited_rows.extract(unvisited_rows.begin()).key()};
    for (size_t i = 0; i < group.size(); ++i) {
      const std::vector<float>& member = reference.rows.at(group[i]);
      std::erase_if(unvisited_rows, [&](const auto& entry) {
        const auto score =
            static_cast<float>(compute_reference_score(reference.metric, member, entry.second));
        const bool is_adjacent =
            reference.metric == Metric::kL2 ? score <= threshold : score >= threshold;
        if (is_adjacent) group.push_back(entry.first);
        return is_adjacent;
      });
    }
    std::ranges::sort(group);
    if (group.size() > 1) groups.push_back(group);
  }
  return groups;
}

TEST_P(RangeSearch, MatchesReferenceOnAdversarialData) {
  RandomEngine random(1);
  for (const auto& [name, distribution] : kDistributions) {
    const Matrix rows = generate_matrix(1500, 33, distribution, random);
    const Matrix queries = generate_matrix(1 + random() % 12, 33, distribution, random);
    for (const Metric metric : kMetrics) {
      const ReferenceIndex reference = ReferenceIndex{metric}.add(rows);
      // A row's own score, since the threshold is inclusive.
      const float threshold = reference.search(queries, 1 << random() % 11).scores.back();
      EXPECT_TRUE(Index(rows, {}, {metric, device})
                      .range_search(queries, make_range_options(metric, threshold)) ==
                  search_reference_range(reference, queries, threshold))
          << name << ", " << name_of(metric);
    }
  }
}

/// A CPU back end that starts a range search with a small k, as the GPU's does.
class SmallInitialKBackend final : public search::Backend {
 public:
  size_t get_initial_range_k() const override { return 2; }
  size_t get_max_segment_row_count() const override {
    return backend_->get_max_segment_row_count();
  }
  std::shared_ptr<const search::Segment> build_segment(
      std::span<const search::SegmentView> sources, const search::VectorBatch& new_rows,
      std::span<const RowId> new_ids) const override {
    return backend_->build_segment(sources, new_rows, new_ids);
  }
  void search(const search::SegmentViews& views, const search::VectorBatch& queries,
              search::ResultHandler& results) const override {
    backend_->search(views, queries, results);
  }

 private:
  std::unique_ptr<search::Backend> backend_ = search::make_cpu_backend(2, Metric::kL2, 2);
};

TEST(RangeSearchRetries, CompleteTruncatedQueries) {
  RandomEngine random(2);
  const Matrix rows = generate_matrix(2000, 2, keep_gaussian, random);
  const Matrix queries =
      generate_matrix(300, 2, [](float x, size_t, size_t) { return 3 * x; }, random);
  std::vector<RowId> ids(rows.rows());
  std::iota(ids.begin(), ids.end(), 0);
  search::ResidentSnapshot snapshot{{2, Metric::kL2}, {}, std::make_shared<SmallInitialKBackend>()};
  snapshot.views = {search::SegmentView::from_segment(
      snapshot.backend->build_segment({}, {rows.values().data(), rows.rows()}, ids))};
  EXPECT_TRUE(search::search_range(snapshot, {queries.values().data(), queries.rows()},
                                   {.max_distance = 1}) ==
              search_reference_range(ReferenceIndex{Metric::kL2}.add(rows), queries, 1));
}

/// The thresholds range from isolated pairs, through long chains, to one dense component.
TEST_P(RangeSearch, FindsTheConnectedComponents) {
  RandomEngine random(3);
  for (const auto& [metric, threshold] : {std::pair(Metric::kL2, 0.01F),
                                          {Metric::kL2, 0.05F},
                                          {Metric::kL2, 4.0F},
                                          {Metric::kCosine, 0.999F},
                                          {Metric::kCosine, 0.998F},
                                          {Metric::kDot, 8.0F}}) {
    ReferenceIndex reference{metric};
    Index index(3, {metric, device});
    std::vector<RowId> ids(2000);
    std::iota(ids.begin(), ids.end(), -50);
    std::ranges::shuffle(ids, random);
    for (const auto segment_ids : {std::span(ids).first(1500), std::span(ids).last(500)}) {
      const Matrix rows = generate_matrix(segment_ids.size(), 3, keep_gaussian, random);
      reference.add(rows, segment_ids);
      index.add(rows, segment_ids);
    }
    for (RowId id = 0; id < 200; ++id) {
      reference.rows.erase(id);
      index.remove({&id, 1});
    }
    const Groups expected = find_reference_groups(reference, threshold);
    EXPECT_FALSE(expected.empty());
    EXPECT_EQ(index.find_duplicates(make_range_options(metric, threshold)), expected)
        << name_of(metric) << ", threshold " << threshold;
  }
}

/// The two groups have 5e9 edges. They start after the batch size has grown, which truncates
/// hits.
TEST_P(RangeSearch, FindsLargeGroupsWithoutEnumeratingTheirEdges) {
  constexpr size_t kUniqueCount = 50;
  Matrix rows(100'000, 1);
  Groups expected(2);
  for (size_t row = 0; row < rows.rows(); ++row) {
    const size_t group = row % 100 == 1 ? 1 : 0;
    rows.row(row)[0] = static_cast<float>(row < kUniqueCount ? row + 2 : group);
    if (row >= kUniqueCount) expected[group].push_back(static_cast<RowId>(row));
  }
  std::vector<size_t> completed_counts;
  const auto record_progress = [&](size_t completed_count, size_t /*total_count*/) {
    completed_counts.push_back(completed_count);
  };
  EXPECT_TRUE(Index(rows, {}, {Metric::kL2, device})
                  .find_duplicates({.max_distance = 0, .on_progress = record_progress}) ==
              expected);
  EXPECT_TRUE(std::ranges::is_sorted(completed_counts));
  EXPECT_EQ(completed_counts.back(), rows.rows());
}

TEST_P(RangeSearch, ThrowsWhenCancelled) {
  std::stop_source stop;
  stop.request_stop();
  const Matrix rows({1, 2}, 1, 2);
  const Index index(rows, {}, {.device = device});
  const RangeSearchOptions options{.min_score = 0, .stop = stop.get_token()};
  EXPECT_THROW(index.range_search(rows, options), Cancelled);
  EXPECT_THROW(index.find_duplicates(options), Cancelled);
}

}  // namespace
}  // namespace gnomon::search_testing
