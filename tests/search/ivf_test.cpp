#include <unistd.h>

#include <numeric>
#include <set>
#include <thread>

#include "search/io/index_file.h"
#include "search/ivf/graph_builder.h"
#include "search/ivf/graph_kernels.h"
#include "search/ivf/ivf_index.h"
#include "search/ivf/partition_builder.h"
#include "search/ivf/partition_search.h"
#include "search/memory_segment.h"
#include "search/reference_index.h"

namespace gnomon::search_testing {
namespace {

namespace ivf = search::ivf;

constexpr size_t kCalibratedRowCount = 9000;

float add_cluster_center(float x, size_t row, size_t column) {
  return x + std::sin(float(row * 7919 % 300 * 1000 + column * column));
}

search::SegmentView make_segment_view(const Matrix& rows, RowId first_id = 0) {
  std::vector<RowId> ids(rows.rows());
  std::iota(ids.begin(), ids.end(), first_id);
  const auto copy = std::make_shared<Matrix>(rows);
  return search::SegmentView::from_segment(std::make_shared<search::MemorySegment>(
      copy->values().data(), copy, std::move(ids), rows.columns(), Metric::kL2, 1));
}

/// Searches one query at a time, for which the planner prefers the codes. Counts a hit as correct
/// if its score reaches the exact k-th score, and checks that each score is exact.
double measure_recall(const Index& index, const Matrix& queries, const SearchOptions& options) {
  size_t correct_count = 0;
  size_t expected_count = 0;
  for (size_t i = 0; i < queries.rows(); ++i) {
    const MatrixView query(queries.row(i), queries.columns());
    const Hits hits = index.search(query, options);
    const Hits expected =
        index.search(query, {.k = options.k, .filter = options.filter, .recall = 1});
    EXPECT_EQ(std::set(hits.ids.begin(), hits.ids.end()).size(), expected.ids.size());
    EXPECT_EQ(hits,
              index.search(query, {.k = options.k, .filter = std::span(hits.ids), .recall = 1}));
    expected_count += expected.ids.size();
    correct_count += std::ranges::count_if(hits.scores, [&](float score) {
      return index.metric() == Metric::kL2 ? score <= expected.scores.back()
                                           : score >= expected.scores.back();
    });
  }
  return static_cast<double>(correct_count) / static_cast<double>(expected_count);
}

TEST(IvfCodes, EstimatesAreUnbiasedAndHaveTheModelledVariance) {
  for_each_instruction_set([] {
    for (const size_t dimension : {100, 384}) {
      RandomEngine random(1);
      const ivf::CodeLayout layout(dimension);
      const ivf::Rotation rotation(layout.padded_dimension);
      const auto rotate_vector = [&](std::span<const float> vector) {
        std::vector<float> rotated(layout.padded_dimension);
        rotation.apply(vector, rotated.data());
        return rotated;
      };
      // Most of the energy is in a few columns, which the rotation must spread.
      const Matrix vectors = generate_matrix(
          2 + ivf::kMaxScanBlockCount * ivf::kBlockRowCount, dimension,
          [](float x, size_t, size_t i) { return i < 24 ? x : x / 8; }, random);
      const size_t row_count = vectors.rows() - 2;
      const std::span query = vectors.row(row_count);
      const std::span centroid = vectors.row(row_count + 1);
      AlignedArray<uint8_t> blocks(ivf::kMaxScanBlockCount * layout.block_size);
      AlignedArray<uint8_t> refinements(row_count * layout.group_count);
      for (size_t row = 0; row < row_count; ++row) {
        encode_residual(layout, rotate_vector(vectors.row(row)).data(),
                        rotate_vector(centroid).data(), 0, row % 32,
                        &blocks[row / 32 * layout.block_size],
                        &refinements[row * layout.group_count]);
      }
      AlignedArray<uint8_t> tables(16 * layout.group_count);
      AlignedArray<int8_t> values(layout.padded_dimension);
      ivf::QueryCodes codes{tables.data(), values.data(), 0, 0, 0, 0};
      encode_query(layout, rotate_vector(query).data(), codes);
      ivf::BlockScan scan{
          tables.data(), 2 * codes.table_step, 2 * codes.table_bias, -HUGE_VALF, 0, {}};
      scan_blocks(layout, blocks.data(), ivf::kMaxScanBlockCount, nullptr, {&scan, 1});
      ASSERT_EQ(scan.match_count, row_count);

      const double squared_distance = compute_reference_score(Metric::kL2, query, centroid);
      double coarse_variance = 0, refined_variance = 0, covariance = 0, variance = 0;
      for (const auto [row, coarse] : std::span(scan.matches)) {
        const auto& header =
            *reinterpret_cast<ivf::BlockHeader*>(&blocks[row / 32 * layout.block_size]);
        const float scale = ivf::decode_scale(header.factors[row % 32]);
        float dot = 0;
        multiply_refinements(layout, codes, refinements.data(), &row, 1, &dot);
        const double refined =
            coarse + ivf::decode_refinement_offset(header.factors[row % 32]) + scale * dot;
        const double expected = compute_reference_score(Metric::kDot, query, vectors.row(row)) -
                                compute_reference_score(Metric::kDot, centroid, vectors.row(row));
        coarse_variance += std::pow((coarse - expected) / scale, 2) / squared_distance / row_count;
        refined_variance +=
            std::pow((refined - expected) / scale, 2) / squared_distance / row_count;
        covariance += coarse * expected;
        variance += expected * expected;
      }
      EXPECT_NEAR(coarse_variance / ivf::kCoarseErrorVariance, 1, 0.3);
      EXPECT_NEAR(refined_variance / ivf::kRefinedErrorVariance, 1.1, 0.3);
      EXPECT_NEAR(covariance / variance, 1, 0.1);
    }
  });
}

TEST(IvfPartition, ScoresFewRowsAndIgnoresTheBatchAndTheInstructionSet) {
  RandomEngine random(2);
  const search::SegmentViews views{
      make_segment_view(generate_matrix(kCalibratedRowCount, 48, add_cluster_center, random))};
  const auto partition = ivf::build_partition(views, Metric::kL2, 2);
  ASSERT_TRUE(partition->parameters.gap_limits.is_calibrated());
  const ivf::SegmentAccess access{static_cast<const search::HostSegment*>(views[0].segment.get()),
                                  nullptr, views[0].segment->ids().data()};
  const ivf::PartitionSearch search{
      *partition, {&access, 1}, kCalibratedRowCount, 10, -HUGE_VALF, 0.05, 2};
  const Matrix queries = generate_matrix(23, 48, add_cluster_center, random);
  const auto search_ids = [&](size_t batch_size) {
    std::vector<RowId> ids;
    for (size_t begin = 0; begin < queries.rows(); begin += batch_size) {
      std::vector<const float*> batch(batch_size);
      for (size_t i = 0; i < batch_size; ++i) batch[i] = queries.row(begin + i).data();
      std::vector<std::vector<search::Hit>> hits(batch_size);
      const ivf::WorkCounts counts = search_partition(search, batch, hits, [] {}).value();
      EXPECT_LT(counts.exact_scores, 50 * batch_size);
      EXPECT_LT(counts.refinements, 500 * batch_size);
      for (const auto& list : hits)
        std::ranges::transform(list, back_inserter(ids), &search::Hit::id);
    }
    return ids;
  };
  const std::vector<RowId> expected = search_ids(1);
  for_each_instruction_set([&] {
    const std::vector<RowId> ids = search_ids(queries.rows());
    EXPECT_EQ(ids, search_ids(1));
    // Without FMA, estimates can round differently.
    EXPECT_LE(std::inner_product(ids.begin(), ids.end(), expected.begin(), 0, std::plus(),
                                 std::not_equal_to()),
              10);
  });
}

TEST(IvfIndex, SmallAddsKeepFewPartitionsAndRebuildEachRowRarely) {
  RandomEngine random(3);
  search::SegmentViews views;
  std::shared_ptr<const ivf::IvfIndex> index;
  std::set<std::shared_ptr<const ivf::Partition>> partitions;
  size_t built_row_count = 0;
  for (RowId first_id = 0; first_id < 8000; first_id += 250) {
    views.push_back(make_segment_view(generate_matrix(250, 4, keep_gaussian, random), first_id));
    index = update_index(index.get(), views, Metric::kL2, 1);
    EXPECT_LE(index->get_entries().size(), 2);
    EXPECT_LT(count_rows(index->match_views(views).uncovered_views), 1024);
    for (const auto& [partition, segments] : index->get_entries())
      built_row_count += partitions.insert(partition).second ? partition->parameters.row_count : 0;
  }
  EXPECT_LT(built_row_count, 3 * 8000);
}

Hits search_snapshot(const search::IndexSnapshot& snapshot, MatrixView queries,
                     const SearchOptions& options) {
  search::ResultHandler results(queries.rows(), std::min(options.k, count_rows(snapshot.views)),
                                Metric::kL2, options);
  snapshot.ivf_index->search(snapshot.views, queries, Metric::kL2, snapshot.recall, 1, results,
                             true);
  return results.finish();
}

search::IndexSnapshot create_snapshot(const Matrix& rows, ivf::GraphPolicy graph_policy) {
  const search::SegmentViews views{make_segment_view(rows)};
  return {.dimension = rows.columns(),
          .metric = Metric::kL2,
          .largest_id = static_cast<RowId>(rows.rows()) - 1,
          .views = views,
          .recall = 0.95,
          .ivf_index = update_index(nullptr, views, Metric::kL2, 3, graph_policy)};
}

search::IndexSnapshot save_and_load(const search::IndexSnapshot& snapshot) {
  const std::filesystem::path path = testing::TempDir() + "ivf-" + std::to_string(getpid());
  write_index(path, snapshot, 2);
  search::IndexSnapshot loaded = search::read_index(path, 1);
  std::filesystem::remove(path);
  return loaded;
}

/// Excludes the rows whose index is not a multiple of `stride`, or those whose index is.
void exclude_rows(search::IndexSnapshot& snapshot, size_t stride, bool keeps_multiples) {
  const auto segment = snapshot.views[0].segment;
  search::Bitmap mask(segment->size(), !keeps_multiples);
  for (size_t row = 0; row < segment->size(); row += stride) mask.flip(row);
  snapshot.views[0] = search::SegmentView::from_mask(segment, std::move(mask));
}

double compute_snapshot_recall(const search::IndexSnapshot& snapshot, const Matrix& rows,
                               const Matrix& queries, size_t k) {
  const std::vector<RowId> eligible_ids = list_ids(snapshot.views);
  const Hits expected = Index(rows, {}, {.metric = Metric::kL2, .device = {Device::Kind::kCpu}})
                            .search(queries, {.k = k, .filter = std::span(eligible_ids)});
  size_t correct_count = 0;
  for (size_t i = 0; i < queries.rows(); ++i) {
    const Hits hits = search_snapshot(snapshot, {queries.row(i), queries.columns()}, {.k = k});
    EXPECT_EQ(std::set(hits.ids.begin(), hits.ids.end()).size(), k);
    for (const RowId id : hits.ids)
      correct_count += std::ranges::count(std::span(expected.ids).subspan(i * k, k), id);
  }
  return static_cast<double>(correct_count) / static_cast<double>(expected.ids.size());
}

TEST(IvfGraph, FindsHitsOutsideTheProbedListsAndIsSaved) {
  constexpr size_t kDimension = 20;
  RandomEngine random(6);
  const Matrix rows = generate_matrix(kCalibratedRowCount, kDimension, keep_gaussian, random);
  const Matrix queries = generate_matrix(200, kDimension, keep_gaussian, random);
  search::IndexSnapshot snapshot = create_snapshot(rows, ivf::GraphPolicy::kAlways);
  const ivf::Partition& partition = *snapshot.ivf_index->get_entries()[0].partition;
  ASSERT_TRUE(partition.graph && partition.graph->effort_table.find_effort(10, 0.05));
  EXPECT_TRUE(std::ranges::equal(build_graph(partition, snapshot.views, 1).get_edge_bytes(),
                                 partition.graph->get_edge_bytes()));

  const ivf::SegmentAccess access{
      static_cast<const search::HostSegment*>(snapshot.views[0].segment.get()), nullptr,
      snapshot.views[0].segment->ids().data()};
  std::vector<const float*> query_values(queries.rows());
  for (size_t i = 0; i < queries.rows(); ++i) query_values[i] = queries.row(i).data();
  const auto search_hits = [&](double list_miss_rate, size_t expansion_count) {
    std::vector<std::vector<search::Hit>> hits(queries.rows());
    ivf::search_partition(
        {partition, {&access, 1}, rows.rows(), 10, -HUGE_VALF, list_miss_rate, 4, expansion_count},
        query_values, hits, [] {});
    std::set<std::pair<size_t, RowId>> pairs;
    for (size_t i = 0; i < hits.size(); ++i) {
      for (const search::Hit hit : hits[i]) pairs.emplace(i, hit.id());
    }
    return pairs;
  };
  const auto expected_pairs = search_hits(0, 0);
  const auto count_misses = [&](size_t expansion_count) {
    return std::ranges::count_if(search_hits(0.4, expansion_count),
                                 [&](const auto& pair) { return !expected_pairs.contains(pair); });
  };
  for_each_instruction_set([&] { EXPECT_LT(4 * count_misses(20), count_misses(0)); });
  for (const size_t k : {1, 10, 100})
    EXPECT_GE(compute_snapshot_recall(snapshot, rows, queries, k), 0.94) << k;
  const Matrix short_queries =
      generate_matrix(100, kDimension, [](float x, size_t, size_t) { return x / 4; }, random);
  EXPECT_GE(compute_snapshot_recall(snapshot, rows, short_queries, 10), 0.94);

  const search::IndexSnapshot loaded = save_and_load(snapshot);
  ASSERT_EQ(loaded.ivf_index->get_entries().size(), 1);
  const MatrixView first_queries(queries.values().first(20 * kDimension), kDimension);
  EXPECT_EQ(search_snapshot(loaded, first_queries, {}),
            search_snapshot(snapshot, first_queries, {}));
  exclude_rows(snapshot, 12, false);
  EXPECT_GE(compute_snapshot_recall(snapshot, rows, queries, 10), 0.94);
  const search::IndexSnapshot purged = save_and_load(snapshot);
  ASSERT_TRUE(purged.ivf_index->get_entries().at(0).partition->graph);
  EXPECT_GE(compute_snapshot_recall(purged, rows, queries, 10), 0.94);
}

TEST(IvfGraph, NodesHaveTheEstimatesOfTheirBlocks) {
  RandomEngine random(7);
  const Matrix rows = generate_matrix(1100, 300, keep_gaussian, random);
  const search::SegmentViews views{make_segment_view(rows)};
  const auto partition =
      std::const_pointer_cast<ivf::Partition>(ivf::build_partition(views, Metric::kL2, 1));
  partition->graph.emplace(*partition, std::vector<uint8_t>(partition->rows.size()));
  const float* query_values = rows.row(0).data();
  std::vector<uint32_t> slots(ivf::kBlockRowCount);
  std::iota(slots.begin(), slots.end(), 0);
  for_each_instruction_set([&] {
    const ivf::QueryTile tile(*partition, {&query_values, 1});
    const ivf::QueryCodes& codes = tile.queries[0].codes;
    ivf::BlockScan scan{
        codes.tables, 2 * codes.table_step, 2 * codes.table_bias, -HUGE_VALF, 0, {}};
    scan_blocks(partition->layout, partition->get_block(0), 1, nullptr, {&scan, 1});
    ASSERT_GT(scan.match_count, 0);
    std::vector<ivf::NodeEstimate> estimates(slots.size());
    score_nodes(*partition, tile.queries[0], std::accumulate(codes.values, codes.values + 384, 0),
                0, slots, estimates.data());
    for (const auto [slot, bound] : std::span(scan.matches, scan.match_count)) {
      // The tolerance is 4 standard deviations of the tables' rounding error.
      const float scale = ivf::decode_scale(partition->graph->get_node(slot).factors);
      EXPECT_NEAR(estimates[slot].residual_score, bound, 24 * scale * codes.table_step);
    }
  });
}

TEST(IvfFile, StoresNothingDerivedFromRemovedRows) {
  RandomEngine random(8);
  // Only the rows that will be removed have a value in column 0.
  const Matrix rows = generate_matrix(
      3000, 8, [](float x, size_t row, size_t i) { return i > 0          ? x
                                                          : row % 7 == 0 ? 9.0F
                                                                         : 0.0F; },
      random);
  search::IndexSnapshot snapshot = create_snapshot(rows, ivf::GraphPolicy::kNever);
  exclude_rows(snapshot, 7, false);
  const search::IndexSnapshot loaded = save_and_load(snapshot);
  const ivf::Partition& partition = *loaded.ivf_index->get_entries().at(0).partition;
  ASSERT_GT(partition.get_list_count(), 0);
  EXPECT_EQ(partition.standardization.mean[0], 0);
  for (size_t list = 0; list < partition.get_list_count(); ++list)
    EXPECT_EQ(partition.centroids.row(list)[0], 0);
  EXPECT_NEAR(partition.parameters.mean_squared_norm, 7, 0.5);
}

TEST(IvfFile, FilteredSearchesLoadNeitherRowsNorInt8Codes) {
  RandomEngine random(9);
  const Matrix rows = generate_matrix(4000, 32, keep_gaussian, random);
  const Matrix queries = generate_matrix(40, 32, keep_gaussian, random);
  search::IndexSnapshot snapshot = create_snapshot(rows, ivf::GraphPolicy::kNever);
  search::IndexSnapshot loaded = save_and_load(snapshot);
  for (const size_t stride : {2, 20, 100, 1000}) {
    exclude_rows(snapshot, stride, true);
    exclude_rows(loaded, stride, true);
    EXPECT_EQ(search_snapshot(loaded, queries, {}), search_snapshot(snapshot, queries, {}));
    EXPECT_EQ(search_snapshot(loaded, queries, {.max_distance = 6.5F}),
              search_snapshot(snapshot, queries, {.max_distance = 6.5F}));
  }
  const auto& segment = static_cast<const search::HostSegment&>(*loaded.views[0].segment);
  for (size_t row = 0; row < segment.size(); ++row) ASSERT_EQ(segment.find_row(row), nullptr);
  // For a new row, this is true if and only if the int8 codes are resident.
  EXPECT_FALSE(segment.should_defer_loading(std::array{1U}));
}

TEST(RecallTarget, HoldsForExtremeDistributions) {
  size_t case_index = 0;
  for (const auto& [name, distribution] : kDistributions) {
    for (const Metric metric : kMetrics) {
      SCOPED_TRACE(std::string(name) + " " + std::string(name_of(metric)));
      RandomEngine random(4);
      // Calibration is slow under the sanitizers, so each distribution has it for one metric.
      const size_t row_count = case_index++ % 4 == 0 ? kCalibratedRowCount : 4000;
      const Index index(generate_matrix(row_count, 32, distribution, random), {},
                        {.metric = metric, .device = {Device::Kind::kCpu}, .recall = 0.95});
      EXPECT_GE(measure_recall(index, generate_matrix(40, 32, distribution, random), {}), 0.94);
    }
  }
}

TEST(RecallTarget, HoldsWhileRowsAreAddedAndRemoved) {
  RandomEngine random(5);
  Index index(generate_matrix(kCalibratedRowCount, 48, add_cluster_center, random), {},
              {.device = {Device::Kind::kCpu}, .recall = 0.9});
  const Matrix queries = generate_matrix(100, 48, add_cluster_center, random);
  const double initial_recall = measure_recall(index, queries, {});
  EXPECT_GE(initial_recall, 0.89);
  EXPECT_LT(initial_recall, 1);

  const std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) EXPECT_EQ(index.search({queries.row(0), 48}).ids.size(), 10);
  });
  for (size_t step = 0; step < 3; ++step) {
    index.add(generate_matrix(700, 48, add_drift, random));
    std::vector<RowId> ids = index.ids();
    std::erase_if(ids, [&](RowId /*id*/) { return random() % 4 != 0; });
    index.remove(ids);
    EXPECT_GE(measure_recall(index, queries, {}), 0.89);
    EXPECT_GE(measure_recall(index, generate_matrix(100, 48, add_drift, random), {}), 0.89);
  }
}

}  // namespace
}  // namespace gnomon::search_testing
