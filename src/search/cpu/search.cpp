// Partitions a search among threads. With enough queries, each thread takes entire query tiles.
// Otherwise a thread group partitions the rows for each tile, and merges its candidates before the
// final exact scoring.

#include "search/cpu/search.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <optional>

#include "core/parallel.h"
#include "search/cpu/int16_search.h"
#include "search/cpu/tile_searcher.h"
#include "search/float_mode.h"

namespace gnomon::search {
namespace {

/// A query tile is large enough to amortize reading the rows, and small enough for a core's cache.
constexpr size_t kQueryTileValueCount = size_t{96} << 10;
constexpr size_t kMinQueriesPerTile = 64;
constexpr size_t kMaxQueriesPerTile = 256;
/// Many threads with small tiles are bound by memory bandwidth, so the minimum tile size grows by
/// kTileQueriesPerThread for each thread, up to row_count / (k * kMinRowsPerHit).
constexpr size_t kTileQueriesPerThread = 16;
constexpr size_t kMinRowsPerHit = 384;
/// In code bytes times queries. Less work does not amortize the overhead of another thread.
constexpr size_t kMinWorkPerThread = size_t{1} << 18;
constexpr size_t kMaxChunkRowCount = 8192;

/// Splits `items` into `partition_count` equal partitions, and returns those in [begin, end).
template <class T>
std::span<const T> slice_partitions(std::span<const T> items, size_t begin, size_t end,
                                    size_t partition_count) {
  return items.first(items.size() * end / partition_count)
      .subspan(items.size() * begin / partition_count);
}

class ParallelSearch {
 public:
  ParallelSearch(const SegmentViews& views, MatrixView queries, size_t thread_count,
                 ResultHandler& results)
      : views_(views),
        queries_(queries),
        thread_count_(thread_count),
        row_count_(count_rows(views)),
        results_(results) {}

  /// Returns the indices of queries to rerun with `error_bound_scale` = 1.
  std::vector<size_t> search_queries(std::span<const size_t> query_indices,
                                     float error_bound_scale) {
    const size_t max_tile_size = std::clamp(kQueryTileValueCount / queries_.columns(),
                                            kMinQueriesPerTile, kMaxQueriesPerTile);
    // A trade-off: each thread of a group must find its own top k, and each group must read all
    // rows.
    const size_t min_tile_size =
        std::clamp(std::min(row_count_ / kMinRowsPerHit / std::max<size_t>(results_.k, 1),
                            kTileQueriesPerThread * thread_count_),
                   kMinQueriesPerTile / 2, max_tile_size);
    const size_t min_tile_count = ceil_div(query_indices.size(), max_tile_size);
    const size_t tile_count =
        std::max({min_tile_count, query_indices.size() / min_tile_size, size_t{1}});
    needs_rerun_.assign(queries_.rows(), 0);
    if (tile_count >= thread_count_) {
      search_with_thread_per_tile(query_indices, round_up(min_tile_count, thread_count_),
                                  error_bound_scale);
    } else {
      search_with_thread_groups(query_indices, tile_count, error_bound_scale);
    }
    std::vector<size_t> rerun_indices;
    for (const size_t query_index : query_indices) {
      if (needs_rerun_[query_index] != 0) rerun_indices.push_back(query_index);
    }
    return rerun_indices;
  }

 private:
  struct RowChunk {
    const SegmentView* view;
    size_t begin_row;
    size_t end_row;
  };

  /// One thread's state for one query tile.
  struct alignas(64) ThreadState {
    std::optional<TileSearcher> searcher;
    /// An index into this thread's partition of `chunks_`.
    std::atomic<size_t> next_chunk = 0;
  };

  struct QueryTile {
    std::span<const size_t> query_indices;
    std::span<ThreadState> thread_group;
  };

  void search_with_thread_per_tile(std::span<const size_t> query_indices, size_t tile_count,
                                   float error_bound_scale) {
    split_rows_into_chunks(1);
    parallel_for(tile_count, thread_count_, [&](size_t i, size_t worker) {
      ThreadState state;
      const QueryTile tile{slice_partitions(query_indices, i, i + 1, tile_count), {&state, 1}};
      scan_chunks(tile, state, error_bound_scale, worker == 0);
      finish_tile(tile, 1, error_bound_scale);
    });
  }

  void search_with_thread_groups(std::span<const size_t> query_indices, size_t group_count,
                                 float error_bound_scale) {
    const size_t thread_count = std::clamp<size_t>(
        row_count_ * queries_.columns() * query_indices.size() / kMinWorkPerThread, group_count,
        thread_count_);
    split_rows_into_chunks(ceil_div(thread_count, group_count));
    std::vector<ThreadState> states(thread_count);
    std::vector<QueryTile> tiles(group_count);
    for (size_t group = 0; group < group_count; ++group) {
      const size_t begin = thread_count * group / group_count;
      const size_t end = thread_count * (group + 1) / group_count;
      tiles[group].query_indices = slice_partitions(query_indices, begin, end, thread_count);
      tiles[group].thread_group = std::span(states).first(end).subspan(begin);
    }
    parallel_for(thread_count, thread_count, [&](size_t i, size_t worker) {
      scan_chunks(tiles[((i + 1) * group_count - 1) / thread_count], states[i], error_bound_scale,
                  worker == 0);
    });
    for (const QueryTile& tile : tiles) finish_tile(tile, thread_count, error_bound_scale);
  }

  void split_rows_into_chunks(size_t group_size) {
    const size_t chunk_size =
        group_size == 1 ? kMaxChunkRowCount
                        : std::min(kMaxChunkRowCount, round_up(ceil_div(row_count_, 4 * group_size),
                                                               QuantizedVectors::kPanelRowCount));
    chunks_.clear();
    for (const SegmentView& view : views_) {
      const size_t row_count = view.segment->size();
      for (size_t begin_row = 0; begin_row < row_count; begin_row += chunk_size)
        chunks_.push_back({&view, begin_row, std::min(row_count, begin_row + chunk_size)});
    }
  }

  /// A thread finishes its own contiguous partition of `chunks_` before it steals from the others,
  /// since it must quantize every query again whenever it changes segments.
  void scan_chunks(const QueryTile& tile, ThreadState& state, float error_bound_scale,
                   bool is_calling_thread) try {
    const size_t group_size = tile.thread_group.size();
    for (size_t offset = 0; offset < group_size; ++offset) {
      const size_t owner = (&state - tile.thread_group.data() + offset) % group_size;
      const auto chunks = slice_partitions<RowChunk>(chunks_, owner, owner + 1, group_size);
      auto& next_chunk = tile.thread_group[owner].next_chunk;
      while (!has_thrown_ && next_chunk < chunks.size()) {
        const size_t i = next_chunk++;
        if (i >= chunks.size()) break;
        results_.poll_callbacks(is_calling_thread);
        const FloatModeGuard float_mode;
        if (!state.searcher) {
          std::vector<const float*> queries;
          for (const size_t query_index : tile.query_indices)
            queries.push_back(queries_.row(query_index).data());
          state.searcher.emplace(queries, queries_.columns(), results_, row_count_,
                                 error_bound_scale);
        }
        state.searcher->search_rows(*chunks[i].view, chunks[i].begin_row, chunks[i].end_row);
      }
    }
    const FloatModeGuard float_mode;
    if (state.searcher && !has_thrown_) state.searcher->score_deferred_rows();
  } catch (...) {
    has_thrown_ = true;
    throw;
  }

  /// Merges the thread group's collectors for each query, and outputs the hits.
  void finish_tile(const QueryTile& tile, size_t thread_count, float error_bound_scale) {
    parallel_for(tile.query_indices.size(), thread_count, [&](size_t i, size_t /*worker*/) {
      const FloatModeGuard float_mode;
      std::optional<TopKCollector> merged;
      for (auto& [searcher, next_chunk] : tile.thread_group) {
        if (searcher && merged) merged->merge_from(searcher->collectors[i]);
        if (searcher && !merged) merged = std::move(searcher->collectors[i]);
      }
      if (!merged || has_thrown_) return;
      const size_t query_index = tile.query_indices[i];
      needs_rerun_[query_index] = merged->finish() ? 0 : 1;
      if (needs_rerun_[query_index] == 0 || error_bound_scale == 1)
        results_.set_hits(query_index, merged->hits());
    });
  }

  const SegmentViews& views_;
  MatrixView queries_;
  size_t thread_count_;
  size_t row_count_;
  ResultHandler& results_;
  std::vector<RowChunk> chunks_;
  std::vector<char> needs_rerun_;  // Indexed by query.
  std::atomic<bool> has_thrown_ = false;
};

}  // namespace

void search_on_cpu(const SegmentViews& views, MatrixView queries, size_t thread_count,
                   ResultHandler& results) {
  results.allocate_hits();
  if (is_int16_search_faster(count_rows(views), queries.columns(), queries.rows(), results))
    return run_int16_search(views, queries, thread_count, results);
  std::vector<size_t> query_indices(queries.rows());
  std::iota(query_indices.begin(), query_indices.end(), 0);
  const float error_bound_scale = compute_error_bound_scale(queries.columns());
  ParallelSearch search(views, queries, thread_count, results);
  const std::vector<size_t> rerun_indices = search.search_queries(query_indices, error_bound_scale);
  if (!rerun_indices.empty() && error_bound_scale < 1) search.search_queries(rerun_indices, 1);
}

}  // namespace gnomon::search
