#include "gnomon/index.h"

#include <algorithm>
#include <mutex>
#include <numeric>

#include "core/enum_names.h"
#include "core/parallel.h"
#include "formats/tensor.h"
#include "search/device_selection.h"
#include "search/duplicates.h"
#include "search/float_mode.h"
#include "search/id_lookup.h"
#include "search/inner_product.h"
#include "search/io/index_file.h"
#include "search/ivf/ivf_index.h"
#include "search/mmr.h"
#include "search/range_search.h"

namespace gnomon {

using search::IndexSnapshot;
using search::ResidentSnapshot;
using search::SegmentView;
using search::SegmentViews;
using search::VectorBatch;

namespace {

constexpr EnumNames<Metric, 3> kMetricNames = {
    {{"cosine", Metric::kCosine}, {"dot", Metric::kDot}, {"l2", Metric::kL2}}};

}  // namespace

Metric parse_metric(std::string_view name) { return parse_enum(kMetricNames, "metric", name); }
std::string_view name_of(Metric metric) { return get_enum_name(kMetricNames, metric); }

/// Copy-on-write: writers are serialized and publish a new snapshot; readers use the latest one.
class Index::State {
 public:
  State(size_t column_count, const IndexOptions& options)
      : dimension(column_count),
        metric(options.metric),
        thread_count(resolve_thread_count(options.threads)),
        device_selector_(options) {
    if (dimension == 0 || dimension > kMostColumns) {
      throw_error<InvalidArgument>("the index dimension is {}; expected 1 to {}", dimension,
                                   kMostColumns);
    }
    search::ivf::validate_recall(options.recall);
    restore_snapshot({.dimension = dimension, .metric = metric, .recall = options.recall});
  }

  std::shared_ptr<const ResidentSnapshot> get_snapshot() const {
    const std::scoped_lock lock(snapshot_mutex_);
    return snapshot_;
  }

  /// The segments of `contents` must be in host memory.
  void restore_snapshot(const IndexSnapshot& contents) {
    publish_snapshot(device_selector_.create_snapshot(contents));
  }

  /// Throws unless `matrix` has the index's dimension. `label` is "vectors" or "queries".
  VectorBatch to_batch(MatrixView matrix, std::string_view label) const {
    check_dimension(matrix.columns(), label);
    return {matrix.values().data(), matrix.rows()};
  }

  VectorBatch to_batch(const DeviceMatrixView& matrix, std::string_view label) const {
    check_dimension(matrix.columns, label);
    return {.row_count = matrix.rows, .device_view = matrix};
  }

  /// If `movable_matrix` is not null, `vectors` is a view of it, and a CPU index adopts it.
  void add(const VectorBatch& vectors, std::span<const RowId> explicit_ids,
           Matrix* movable_matrix = nullptr) {
    const std::scoped_lock lock(writer_mutex_);
    ResidentSnapshot snapshot = *get_snapshot();
    const size_t row_count = vectors.row_count;
    const std::vector<RowId> ids = assign_ids(snapshot, explicit_ids, row_count);
    const auto append_rows = [&](ResidentSnapshot& target) {
      check_device(target, vectors, "vectors");
      const VectorBatch rows = movable_matrix != nullptr && !target.is_on_gpu()
                                   ? adopt_matrix(std::move(*movable_matrix))
                                   : vectors;
      for (size_t offset = 0, chunk_size = 0; offset < row_count; offset += chunk_size) {
        chunk_size = std::min(target.backend->get_max_segment_row_count(), row_count - offset);
        append_segment(*target.backend, target.views, rows.slice(offset, chunk_size, dimension),
                       std::span(ids).subspan(offset, chunk_size));
      }
    };
    device_selector_.run_on_selected_device(snapshot, count_rows(snapshot.views) + row_count,
                                            vectors.device_view.has_value(), append_rows);
    for (const RowId id : ids) snapshot.largest_id = std::max(snapshot.largest_id, id);
    publish_snapshot(std::move(snapshot));
  }

  /// Preprocesses `vectors` in place and takes ownership of them. It validates every row first, so
  /// a rejected matrix is unchanged.
  VectorBatch adopt_matrix(Matrix&& vectors) const {
    constexpr size_t kRowsPerTask = 1024;
    const auto for_each_row = [&](FunctionRef<void(size_t)> action) {
      parallel_for_blocks(vectors.rows(), kRowsPerTask, thread_count,
                          [&](IndexRange block, size_t /*worker*/) {
                            const search::FloatModeGuard float_mode;
                            for (size_t i = block.begin; i < block.end; ++i) action(i);
                          });
    };
    for_each_row([&](size_t i) {
      if (!all_finite(vectors.row(i))) search::throw_non_finite("row", i);
    });
    for_each_row([&](size_t i) {
      search::preprocess_vector(vectors.row(i).data(), dimension, metric, vectors.row(i).data(),
                                "row", i);
    });
    const auto owner = std::make_shared<const Matrix>(std::move(vectors));
    return {owner->values().data(), owner->rows(), 0, owner};
  }

  size_t remove(std::span<const RowId> ids) {
    const std::scoped_lock lock(writer_mutex_);
    ResidentSnapshot snapshot = *get_snapshot();
    const size_t old_row_count = count_rows(snapshot.views);
    snapshot.views = search::exclude_ids(snapshot.views, ids);
    // Compacting a segment once half of its rows are removed bounds both the unused memory and the
    // amortized cost of a removal.
    for (SegmentView& view : snapshot.views) {
      if (2 * view.row_count > view.segment->size()) continue;
      try {
        view = SegmentView::from_segment(snapshot.backend->build_segment({&view, 1}, {}, {}));
      } catch (const OutOfDeviceMemory&) {  // NOLINT(bugprone-empty-catch)
        // Callers remove rows to free GPU memory, so removal must succeed without compaction.
      }
    }
    const size_t removed_count = old_row_count - count_rows(snapshot.views);
    publish_snapshot(std::move(snapshot));
    return removed_count;
  }

  Hits search(const VectorBatch& queries, const SearchOptions& options) {
    if (options.k == 0) throw_error<InvalidArgument>("k is 0; expected at least 1");
    search::validate_thresholds(metric, options);
    search::ivf::validate_recall(options.recall.value_or(1));
    return run_search(queries, [&](const ResidentSnapshot& snapshot) {
      return search_snapshot(snapshot, queries, options);
    });
  }

  RangeHits range_search(const VectorBatch& queries, const RangeSearchOptions& options) {
    search::validate_range_options(metric, options);
    return run_search(queries, [&](const ResidentSnapshot& snapshot) {
      return search::search_range(snapshot, queries, options);
    });
  }

  std::vector<std::vector<RowId>> find_duplicates(const RangeSearchOptions& options) {
    search::validate_range_options(metric, options);
    // By symmetry, the work equals that of a query for half of the rows.
    const VectorBatch equivalent_queries{.row_count = count_rows(get_snapshot()->views) / 2};
    return run_search(equivalent_queries, [&](const ResidentSnapshot& snapshot) {
      return search::find_duplicates(snapshot, options);
    });
  }

  const size_t dimension;
  const Metric metric;
  const size_t thread_count;

 private:
  void publish_snapshot(ResidentSnapshot snapshot) {
    snapshot.ivf_index =
        snapshot.recall < 1 && !snapshot.is_on_gpu()
            ? search::ivf::update_index(snapshot.ivf_index.get(), snapshot.views, metric,
                                        thread_count, search::ivf::GraphPolicy::kIfFaster)
            : nullptr;
    auto pointer = std::make_shared<const ResidentSnapshot>(std::move(snapshot));
    const std::scoped_lock lock(snapshot_mutex_);
    snapshot_.swap(pointer);
  }

  /// Publishes and returns a copy of the latest snapshot, modified by `update`.
  std::shared_ptr<const ResidentSnapshot> update_snapshot(
      FunctionRef<void(ResidentSnapshot&)> update) {
    const std::scoped_lock lock(writer_mutex_);
    ResidentSnapshot snapshot = *get_snapshot();
    update(snapshot);
    publish_snapshot(std::move(snapshot));
    return get_snapshot();
  }

  /// Returns `operation(snapshot)` for a snapshot on the device that should search `queries`. If
  /// that exhausts GPU memory, `operation` may be called again on the CPU.
  template <class Operation>
  std::invoke_result_t<Operation, ResidentSnapshot> run_search(const VectorBatch& queries,
                                                               const Operation& operation) {
    const auto snapshot = queries.device_view ? select_gpu_snapshot(queries) : get_snapshot();
    if (device_selector_.should_offload_search(*snapshot, queries.row_count)) {
      std::invoke_result_t<Operation, ResidentSnapshot> result;
      ResidentSnapshot copy = *snapshot;
      device_selector_.run_on_selected_device(
          copy, SIZE_MAX, false, [&](ResidentSnapshot& target) { result = operation(target); });
      return result;
    }
    try {
      return operation(*snapshot);
    } catch (const OutOfDeviceMemory& error) {
      if (!device_selector_.is_automatic() || queries.device_view) throw;
      return operation(*update_snapshot([&](ResidentSnapshot& target) {
        device_selector_.fall_back_to_cpu(target, error.what());
      }));
    }
  }

  /// Returns a snapshot on the GPU of `queries`, or throws InvalidArgument.
  std::shared_ptr<const ResidentSnapshot> select_gpu_snapshot(const VectorBatch& queries) {
    const auto check_queries = [&](const ResidentSnapshot& target) {
      check_device(target, queries, "queries");
    };
    if (auto snapshot = get_snapshot(); snapshot->is_on_gpu()) {
      check_queries(*snapshot);
      return snapshot;
    }
    return update_snapshot([&](ResidentSnapshot& snapshot) {
      device_selector_.run_on_selected_device(snapshot, count_rows(snapshot.views), true,
                                              check_queries);
    });
  }

  Hits search_snapshot(const ResidentSnapshot& snapshot, const VectorBatch& queries,
                       const SearchOptions& options) const {
    const size_t k = options.diversity
                         ? search::get_mmr_candidate_count(*options.diversity, options.k)
                         : options.k;
    const search::FloatModeGuard float_mode;
    const SegmentViews views = search::apply_filter(snapshot.views, options.filter);
    search::ResultHandler results(queries.row_count, std::min(k, count_rows(views)), metric,
                                  options);
    results.poll_callbacks(false);
    if (const double recall = options.recall.value_or(snapshot.recall);
        recall < 1 && snapshot.ivf_index && !snapshot.is_on_gpu()) {
      snapshot.ivf_index->search(views,
                                 {{queries.values, queries.row_count * dimension}, dimension},
                                 metric, recall, thread_count, results, /*avoids_loading=*/true);
    } else {
      snapshot.backend->search(views, queries, results);
    }
    return options.diversity
               ? search::rerank_by_mmr(results.finish(), views, metric, options, thread_count)
               : results.finish();
  }

  static void check_device(const ResidentSnapshot& snapshot, const VectorBatch& vectors,
                           std::string_view label) {
    if (!vectors.device_view) return;
    if (!snapshot.is_on_gpu() || vectors.device_view->ordinal != snapshot.device.ordinal) {
      throw_error<InvalidArgument>("the {} are on cuda:{}, but the index is on {}", label,
                                   vectors.device_view->ordinal, snapshot.device.name());
    }
  }
  void check_dimension(size_t column_count, std::string_view label) const {
    if (column_count != dimension)
      throw_error<InvalidArgument>("the {} have dimension {}, but the index has {}", label,
                                   column_count, dimension);
  }
  static std::vector<RowId> assign_ids(const IndexSnapshot& snapshot,
                                       std::span<const RowId> explicit_ids, size_t row_count) {
    if (!explicit_ids.empty()) {
      if (explicit_ids.size() != row_count)
        throw_error<InvalidArgument>("got {} ids for {} rows; expected one id per row",
                                     explicit_ids.size(), row_count);
      search::validate_new_ids(snapshot.views, explicit_ids);
      return {explicit_ids.begin(), explicit_ids.end()};
    }
    if (row_count == 0) return {};
    if (snapshot.largest_id >= INT64_MAX - static_cast<RowId>(row_count)) {
      throw_error<InvalidArgument>(
          "{} sequential ids after {} would reach the int64 limit; pass explicit ids", row_count,
          snapshot.largest_id);
    }
    std::vector<RowId> ids(row_count);
    std::iota(ids.begin(), ids.end(), snapshot.largest_id + 1);
    return ids;
  }

  /// Appends one segment, merged with the trailing views that have fewer than twice its rows. With
  /// this logarithmic merge policy, the segment count and the copies per row are both O(log n).
  static void append_segment(const search::Backend& backend, SegmentViews& views,
                             const VectorBatch& vectors, std::span<const RowId> ids) {
    size_t merge_begin = views.size();
    for (size_t row_count = vectors.row_count;
         merge_begin > 0 && views[merge_begin - 1].row_count < 2 * row_count &&
         views[merge_begin - 1].row_count + row_count <= backend.get_max_segment_row_count();) {
      row_count += views[--merge_begin].row_count;
    }
    std::shared_ptr<const search::Segment> segment;
    try {
      segment = backend.build_segment(std::span(views).subspan(merge_begin), vectors, ids);
      views.resize(merge_begin);
    } catch (const OutOfDeviceMemory&) {
      // A merge needs memory for a second copy of the merged rows. The new rows alone may still
      // fit.
      segment = backend.build_segment({}, vectors, ids);
    }
    views.push_back(SegmentView::from_segment(std::move(segment)));
  }

  const search::DeviceSelector device_selector_;
  std::mutex writer_mutex_;
  mutable std::mutex snapshot_mutex_;
  std::shared_ptr<const ResidentSnapshot> snapshot_;
};

Index::Index(size_t dimension, const IndexOptions& options)
    : state_(std::make_unique<State>(dimension, options)) {}

Index::Index(MatrixView vectors, std::span<const RowId> ids, const IndexOptions& options)
    : Index(vectors.columns(), options) {
  add(vectors, ids);
}

Index::Index(Matrix&& vectors, std::span<const RowId> ids, const IndexOptions& options)
    : Index(vectors.columns(), options) {
  add(std::move(vectors), ids);
}

Index::Index(const DeviceMatrixView& vectors, std::span<const RowId> ids,
             const IndexOptions& options)
    : Index(vectors.columns, {options.metric,
                              options.device.kind == Device::Kind::kAuto
                                  ? Device{Device::Kind::kCuda, vectors.ordinal}
                                  : options.device,
                              options.threads, options.recall}) {
  add(vectors, ids);
}

Index::Index(Index&&) noexcept = default;
Index& Index::operator=(Index&&) noexcept = default;
Index::~Index() = default;

void Index::add(MatrixView vectors, std::span<const RowId> ids) {
  state_->add(state_->to_batch(vectors, "vectors"), ids);
}

void Index::add(const DeviceMatrixView& vectors, std::span<const RowId> ids) {
  state_->add(state_->to_batch(vectors, "vectors"), ids);
}

void Index::add(Matrix&& vectors, std::span<const RowId> ids) {
  state_->add(state_->to_batch(vectors, "vectors"), ids, &vectors);
}

size_t Index::remove(std::span<const RowId> ids) { return state_->remove(ids); }

Hits Index::search(MatrixView queries, const SearchOptions& options) const {
  return state_->search(state_->to_batch(queries, "queries"), options);
}

Hits Index::search(const DeviceMatrixView& queries, const SearchOptions& options) const {
  return state_->search(state_->to_batch(queries, "queries"), options);
}

RangeHits Index::range_search(MatrixView queries, const RangeSearchOptions& options) const {
  return state_->range_search(state_->to_batch(queries, "queries"), options);
}

RangeHits Index::range_search(const DeviceMatrixView& queries,
                              const RangeSearchOptions& options) const {
  return state_->range_search(state_->to_batch(queries, "queries"), options);
}

std::vector<std::vector<RowId>> Index::find_duplicates(const RangeSearchOptions& options) const {
  return state_->find_duplicates(options);
}

bool Index::contains(RowId id) const {
  bool is_found = false;
  search::find_rows(state_->get_snapshot()->views, {&id, 1},
                    [&](size_t, uint32_t, size_t) { is_found = true; });
  return is_found;
}

Matrix Index::get(std::span<const RowId> ids) const {
  return search::reconstruct_batch(state_->get_snapshot()->views, ids, state_->dimension,
                                   state_->thread_count);
}
std::vector<RowId> Index::ids() const { return list_ids(state_->get_snapshot()->views); }

void Index::save(const std::filesystem::path& path) const {
  search::write_index(path, *state_->get_snapshot(), state_->thread_count);
}

Index Index::load(const std::filesystem::path& path, const LoadOptions& options) {
  IndexSnapshot snapshot =
      search::read_index(path, resolve_thread_count(options.threads), options.recall);
  Index index(snapshot.dimension,
              {snapshot.metric, options.device, options.threads, snapshot.recall});
  index.state_->restore_snapshot(snapshot);
  return index;
}

size_t Index::size() const { return count_rows(state_->get_snapshot()->views); }
size_t Index::dimension() const { return state_->dimension; }
Metric Index::metric() const { return state_->metric; }
double Index::recall() const { return state_->get_snapshot()->recall; }
Device Index::device() const { return state_->get_snapshot()->device; }
std::string Index::device_reason() const { return state_->get_snapshot()->cpu_reason; }

}  // namespace gnomon
