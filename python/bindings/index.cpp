#include "gnomon/index.h"

#include <array>

#include "device_vectors.h"
#include "gnomon/npy.h"
#include "pickling.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

struct HitArrays {
  nb::object ids;
  nb::object scores;
  nb::object counts;
};

struct RangeHitArrays {
  nb::object offsets;
  nb::object ids;
  nb::object scores;
};

/// Row ids converted to int64. Keeps the array alive.
class RowIdsArgument {
 public:
  explicit RowIdsArgument(nb::handle values, const char* name = "ids")
      : array_(to_int64_array(values, name)) {}
  operator std::span<const RowId>() const { return {array_.data(), array_.size()}; }
  bool is_scalar() const { return array_.ndim() == 0; }

 private:
  nb::ndarray<const int64_t, nb::c_contig> array_;
};

/// Calls `callback(rows, row_ids)` without the GIL. `rows` is a view of a CPU or GPU array, or an
/// rvalue Matrix read from a .npy file.
template <class Callback>
void call_with_vectors(nb::handle vectors, nb::handle ids, const Callback& callback) {
  const auto ids_argument = ids.is_none() ? std::nullopt : std::optional(RowIdsArgument(ids));
  const std::span<const RowId> row_ids = ids_argument ? *ids_argument : std::span<const RowId>();
  const auto checked_callback = [&](size_t row_count, auto&& rows) {
    // An empty span selects sequential ids in C++, but in Python only None does.
    if (ids_argument && row_ids.empty() && row_count > 0)
      throw_error<InvalidArgument>("ids is empty; expected {} ids, one per row", row_count);
    callback(std::forward<decltype(rows)>(rows), row_ids);
  };
  if (const auto device_argument = DeviceMatrixArgument::try_import(vectors, "vectors"))
    return call_without_gil(
        [&] { checked_callback(device_argument->view.rows, device_argument->view); });
  if (std::filesystem::path path; nb::try_cast(vectors, path)) {
    return call_without_gil([&] {
      Matrix matrix = read_npy(path);
      const size_t row_count = matrix.rows();
      checked_callback(row_count, std::move(matrix));
    });
  }
  const MatrixArgument rows(vectors, "vectors");
  call_without_gil([&] { checked_callback(MatrixView(rows).rows(), MatrixView(rows)); });
}

void init_index(Index* self, nb::handle vectors, nb::handle ids, std::string_view metric,
                std::string_view device, int64_t thread_count, double recall) {
  const IndexOptions options{parse_metric(metric), Device::parse(device),
                             to_count(thread_count, "threads"), recall};
  call_with_vectors(vectors, ids, [&](auto&& rows, auto row_ids) {
    new (self) Index(std::forward<decltype(rows)>(rows), row_ids, options);
  });
}

void add_vectors(Index& self, nb::handle vectors, nb::handle ids) {
  call_with_vectors(vectors, ids, [&](auto&& rows, auto row_ids) {
    self.add(std::forward<decltype(rows)>(rows), row_ids);
  });
}

/// `filter` is a set of ids, or a boolean mask indexed by id. The result points into `owner`.
Filter parse_filter(nb::handle filter, nb::ndarray<>& owner) {
  if (filter.is_none()) return {};
  const nb::module_ numpy = nb::module_::import_("numpy");
  const nb::object array =
      numpy.attr("asarray")(PyAnySet_Check(filter.ptr()) ? nb::list(filter) : filter);
  if (nb::cast<std::string>(array.attr("dtype").attr("kind")) != "b") {
    const auto ids = to_int64_array(array, "filter");
    owner = nb::ndarray<>(ids);
    return std::span(ids.data(), ids.size());
  }
  if (const int axis_count = nb::cast<int>(array.attr("ndim")); axis_count != 1)
    throw_error<InvalidArgument>("filter has {} axes; expected 1", axis_count);
  owner = nb::cast<nb::ndarray<>>(numpy.attr("packbits")(array, "bitorder"_a = "little"));
  return IdBitmap{{static_cast<const uint8_t*>(owner.data()), owner.size()}};
}

/// Queries in a CPU or GPU array. Keeps the array alive.
class QueriesArgument {
 public:
  explicit QueriesArgument(nb::handle queries)
      : device_rows_(DeviceMatrixArgument::try_import(queries, "queries")),
        host_rows_(device_rows_ ? MatrixArgument() : MatrixArgument(queries, "queries")) {}

  bool is_vector() const { return device_rows_ ? device_rows_->is_vector : host_rows_.is_vector(); }
  /// Returns `callback(view)`, which is called without the GIL.
  template <class Callback>
  auto call_with_view(const Callback& callback) const {
    return call_without_gil([&] {
      return device_rows_ ? callback(device_rows_->view) : callback(MatrixView(host_rows_));
    });
  }

 private:
  std::optional<DeviceMatrixArgument> device_rows_;
  MatrixArgument host_rows_;
};

HitArrays search_index(const Index& self, nb::handle queries, int64_t k, nb::handle filter,
                       std::optional<float> min_score, std::optional<float> max_distance,
                       std::optional<float> mmr, std::optional<int64_t> mmr_candidates,
                       nb::handle progress, std::optional<double> recall) {
  const QueriesArgument rows(queries);
  const bool is_vector = rows.is_vector();
  nb::ndarray<> owner;
  SearchOptions options{.k = to_count(k, "k"),
                        .filter = parse_filter(filter, owner),
                        .min_score = min_score,
                        .max_distance = max_distance,
                        .on_progress = make_progress_callback(progress, "queries"),
                        .recall = recall};
  if (mmr) options.diversity = {*mmr, to_count(mmr_candidates, "mmr_candidates")};
  if (!mmr && mmr_candidates) throw InvalidArgument("mmr_candidates requires mmr");
  const auto hits = std::make_shared<Hits>(
      rows.call_with_view([&](const auto& view) { return self.search(view, options); }));
  const std::array extents = {hits->queries, hits->per_query};
  const auto shape = std::span(extents).subspan(is_vector ? 1 : 0);
  return {
      wrap_as_numpy(hits, hits->ids.data(), shape), wrap_as_numpy(hits, hits->scores.data(), shape),
      is_vector
          ? nb::cast(hits->counts[0])
          : wrap_as_numpy(hits, reinterpret_cast<int64_t*>(hits->counts.data()), shape.first(1))};
}

RangeHitArrays search_range(const Index& self, nb::handle queries, std::optional<float> min_score,
                            std::optional<float> max_distance, nb::handle filter,
                            nb::handle progress) {
  const QueriesArgument rows(queries);
  nb::ndarray<> owner;
  const RangeSearchOptions options{.min_score = min_score,
                                   .max_distance = max_distance,
                                   .filter = parse_filter(filter, owner),
                                   .on_progress = make_progress_callback(progress, "queries")};
  const auto hits = std::make_shared<RangeHits>(
      rows.call_with_view([&](const auto& view) { return self.range_search(view, options); }));
  const std::array shape = {hits->ids.size()};
  return {wrap_as_numpy(hits, reinterpret_cast<int64_t*>(hits->offsets.data()),
                        std::array{hits->offsets.size()}),
          wrap_as_numpy(hits, hits->ids.data(), shape),
          wrap_as_numpy(hits, hits->scores.data(), shape)};
}

nb::list find_duplicates(const Index& self, std::optional<float> min_score,
                         std::optional<float> max_distance, nb::handle filter,
                         nb::handle progress) {
  nb::ndarray<> owner;
  const RangeSearchOptions options{.min_score = min_score,
                                   .max_distance = max_distance,
                                   .filter = parse_filter(filter, owner),
                                   .on_progress = make_progress_callback(progress, "rows")};
  nb::list arrays;
  for (std::vector<RowId>& group :
       call_without_gil([&] { return self.find_duplicates(options); })) {
    const auto ids = std::make_shared<std::vector<RowId>>(std::move(group));
    arrays.append(wrap_as_numpy(ids, ids->data(), std::array{ids->size()}));
  }
  return arrays;
}

nb::object list_ids(const Index& self) {
  const auto ids =
      std::make_shared<std::vector<RowId>>(call_without_gil([&] { return self.ids(); }));
  return wrap_as_numpy(ids, ids->data(), std::array{ids->size()});
}

/// A path in a temporary directory that the destructor removes.
struct TemporaryFile {
  nb::object directory = nb::module_::import_("tempfile").attr("TemporaryDirectory")();
  std::filesystem::path path = to_path(directory.attr("name")) / "index";

  ~TemporaryFile() {
    const nb::error_scope preserve_error;
    const nb::object ignored = nb::steal(PyObject_CallMethod(directory.ptr(), "cleanup", nullptr));
  }
};

/// The pickle state is the index file, so it is bit-exact and loads in later releases.
nb::tuple serialize_index(const Index& self) {
  const TemporaryFile file;
  call_without_gil([&] { self.save(file.path); });
  const bool requires_cpu =
      self.device().kind == Device::Kind::kCpu && self.device_reason().empty();
  return nb::make_tuple(nb::cast(file.path).attr("read_bytes")(), requires_cpu ? "cpu" : "auto");
}

Index deserialize_index(const nb::tuple& state) {
  const TemporaryFile file;
  nb::cast(file.path).attr("write_bytes")(state[0]);
  const LoadOptions options{Device::parse(nb::cast<std::string>(state[1]))};
  return call_without_gil([&] { return Index::load(file.path, options); });
}

}  // namespace

void bind_index(nb::module_& module) {
  nb::class_<HitArrays>(module, "Hits",
                        "Search results per query, best first, with ties broken by lower id.")
      .def(nb::init<nb::object, nb::object, nb::object>(), "ids"_a, "scores"_a, "counts"_a)
      .def("__reduce__",
           [](const HitArrays& hits) {
             return nb::make_tuple(nb::type<HitArrays>(),
                                   nb::make_tuple(hits.ids, hits.scores, hits.counts));
           })
      .def_ro("ids", &HitArrays::ids)
      .def_ro("scores", &HitArrays::scores)
      .def_ro("counts", &HitArrays::counts,
              "The hit count per query. The remaining entries are padded with id -1 and score "
              "-inf, or inf if the metric is l2.")
      .def("__repr__", [](const HitArrays& hits) {
        return nb::str("Hits(ids={!r}, scores={!r})").format(hits.ids, hits.scores);
      });

  nb::class_<RangeHitArrays>(module, "RangeHits",
                             "Range search results. The hits of query i are at "
                             "offsets[i]:offsets[i + 1] in ids and scores, best first.")
      .def(nb::init<nb::object, nb::object, nb::object>(), "offsets"_a, "ids"_a, "scores"_a)
      .def("__reduce__",
           [](const RangeHitArrays& hits) {
             return nb::make_tuple(nb::type<RangeHitArrays>(),
                                   nb::make_tuple(hits.offsets, hits.ids, hits.scores));
           })
      .def_ro("offsets", &RangeHitArrays::offsets)
      .def_ro("ids", &RangeHitArrays::ids)
      .def_ro("scores", &RangeHitArrays::scores)
      .def("__repr__", [](const RangeHitArrays& hits) {
        return nb::str("RangeHits(offsets={!r}, ids={!r}, scores={!r})")
            .format(hits.offsets, hits.ids, hits.scores);
      });

  nb::class_<Index> type(module, "Index", "An index for nearest-neighbour search.");
  define_pickle_state(type, serialize_index, deserialize_index);
  type.def("__init__", init_index, "vectors"_a, "ids"_a = nb::none(), "metric"_a = "cosine",
           "device"_a = "auto", nb::kw_only(), "threads"_a = 0, "recall"_a = 1.0,
           "Copies an array, or reads a .npy file without an extra copy. By default, ids are "
           "sequential from 0. With `recall` below 1, searches are approximate and have that mean "
           "recall.")
      .def("add", add_vectors, "vectors"_a, "ids"_a = nb::none(),
           "Adds rows. By default, ids continue from the largest id ever added.")
      .def(
          "remove",
          [](Index& self, nb::handle ids) {
            const RowIdsArgument row_ids(ids);
            return call_without_gil([&] { return self.remove(row_ids); });
          },
          "ids"_a, "Removes rows, and returns the number removed.")
      .def("search", search_index, "queries"_a, "k"_a = 10, nb::kw_only(), "filter"_a = nb::none(),
           "min_score"_a = nb::none(), "max_distance"_a = nb::none(), "mmr"_a = nb::none(),
           "mmr_candidates"_a = nb::none(), "progress"_a = nb::none(), "recall"_a = nb::none(),
           "Returns the top `k` hits per query; a 1-D query gives 1-D results. `filter` is the "
           "allowed ids, or a boolean mask indexed by id. `mmr` is the MMR relevance weight, from "
           "0 (diversity) to 1 (relevance). If the metric is l2, a score is a squared distance, "
           "and the threshold is `max_distance`. `recall` replaces the index's target.")
      .def("range_search", search_range, "queries"_a, nb::kw_only(), "min_score"_a = nb::none(),
           "max_distance"_a = nb::none(), "filter"_a = nb::none(), "progress"_a = nb::none(),
           "Returns all rows that score at least `min_score` or, if the metric is l2, have a "
           "squared distance of at most `max_distance`.")
      .def("find_duplicates", find_duplicates, nb::kw_only(), "min_score"_a = nb::none(),
           "max_distance"_a = nb::none(), "filter"_a = nb::none(), "progress"_a = nb::none(),
           "Returns an array of ids for each group of rows that are connected by scores within the "
           "threshold, which is as in `range_search`.")
      .def(
          "get",
          [](const Index& self, nb::handle ids) {
            const RowIdsArgument row_ids(ids);
            return to_numpy(call_without_gil([&] { return self.get(row_ids); }),
                            row_ids.is_scalar());
          },
          "ids"_a, "Returns the stored rows, which are normalized if the metric is cosine.")
      .def("ids", list_ids, "Returns all ids in insertion order.")
      .def(
          "save",
          [](const Index& self, const std::filesystem::path& path) {
            call_without_gil([&] { self.save(path); });
          },
          "path"_a, "Replaces `path` atomically with one safetensors file.")
      .def_static(
          "load",
          [](const std::filesystem::path& path, std::string_view device, int64_t thread_count,
             std::optional<double> recall) {
            const LoadOptions options{Device::parse(device), to_count(thread_count, "threads"),
                                      recall};
            return call_without_gil([&] { return Index::load(path, options); });
          },
          "path"_a, "device"_a = "auto", nb::kw_only(), "threads"_a = 0, "recall"_a = nb::none(),
          "Loads a saved index. `recall` replaces its target.")
      .def("__contains__", &Index::contains)
      .def("__len__", &Index::size)
      .def_prop_ro("dimension", &Index::dimension)
      .def_prop_ro("metric", [](const Index& self) { return name_of(self.metric()); })
      .def_prop_ro("recall", &Index::recall)
      .def_prop_ro("device", [](const Index& self) { return self.device().name(); })
      .def_prop_ro("device_reason", &Index::device_reason,
                   "Why device=\"auto\" selected the CPU. Empty in any other case.");
}

}  // namespace gnomon::python
