#include "gnomon/collection.h"

#include "collection_arguments.h"
#include "gnomon/documents.h"
#include "pickling.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

namespace fs = std::filesystem;
using OptionalString = std::optional<std::string>;

std::vector<Block> extract_blocks(nb::handle path, nb::handle text_field,
                                  const OptionalString& encoding) {
  const fs::path file = to_path(path);
  const ExtractOptions options{convert_text_fields(text_field), encoding, {}, warn_about_skip};
  return call_without_gil([&] { return extract(file, options); });
}

CollectionModel convert_collection_model(const std::optional<fs::path>& model,
                                         const OptionalString& graph,
                                         std::optional<int64_t> max_length,
                                         std::optional<int64_t> dimensions,
                                         const OptionalString& query_prefix,
                                         const OptionalString& document_prefix,
                                         const OptionalString& revision) {
  return {model ? OptionalString(*model) : OptionalString(),
          graph,
          to_count(max_length, "max_length"),
          to_count(dimensions, "dimensions"),
          query_prefix,
          document_prefix,
          revision};
}

void init_collection(Collection* self, const fs::path& path, const std::optional<fs::path>& model,
                     const OptionalString& graph, std::optional<int64_t> max_length,
                     std::optional<int64_t> dimensions, const OptionalString& query_prefix,
                     const OptionalString& document_prefix, bool create_if_missing,
                     std::string_view device, std::string_view precision, int64_t thread_count,
                     double wait_seconds, const OptionalString& revision,
                     const OptionalString& metric, double recall) {
  if (!(wait_seconds >= 0))
    throw_error<InvalidArgument>("wait is {}; expected a non-negative number of seconds",
                                 wait_seconds);
  const CollectionOptions options{
      convert_collection_model(model, graph, max_length, dimensions, query_prefix, document_prefix,
                               revision),
      create_if_missing,
      Device::parse(device),
      parse_precision(precision),
      to_count(thread_count, "threads"),
      std::chrono::milliseconds(static_cast<int64_t>(std::min(wait_seconds, 1e6) * 1e3)),
      make_download_callback(),
      metric ? std::optional(parse_metric(*metric)) : std::nullopt,
      recall};
  // A child forked during another thread's first import would wait forever for its module lock.
  nb::module_::import_("json");
  call_without_gil([&] { new (self) Collection(path, options); });
}

size_t export_collection(const Collection& self, const fs::path& path) {
  return call_without_gil([&] { return self.export_records(path); });
}

void copy_collection(const Collection& self, const fs::path& path,
                     const std::optional<fs::path>& model, const OptionalString& graph,
                     std::optional<int64_t> max_length, std::optional<int64_t> dimensions,
                     const OptionalString& query_prefix, const OptionalString& document_prefix,
                     const OptionalString& revision, nb::handle progress) {
  const CollectionModel settings = convert_collection_model(
      model, graph, max_length, dimensions, query_prefix, document_prefix, revision);
  if (!model && settings != CollectionModel()) {
    throw InvalidArgument(
        "graph, max_length, dimensions, query_prefix, document_prefix and revision require model");
  }
  const UpdateOptions options{.on_progress = make_progress_callback(progress)};
  call_without_gil(
      [&] { self.copy(path, model ? std::optional(settings) : std::nullopt, options); });
}

void close_collection(Collection& self) {
  call_without_gil([&] { self.close(); });
}

}  // namespace

void bind_collection(nb::module_& module) {
  bind_collection_results(module);
  module.def(
      "_select_metadata",
      [](const std::string& where, nb::handle metadata) {
        const Utf8Texts objects(metadata);
        return call_without_gil([&] { return select_metadata(where, objects); });
      },
      "where"_a, "metadata"_a, "Returns the indices of the JSON objects that match a JSON filter.");
  module.def("extract", extract_blocks, "path"_a, nb::kw_only(), "text_field"_a = nb::none(),
             "encoding"_a = nb::none(),
             "Returns the blocks of text that a collection would index for a file.");
  nb::class_<Collection> type(module, "Collection",
                              "Documents, their passages and their vectors in one SQLite file.",
                              nb::dynamic_attr());
  define_picklable_init(type, init_collection, "path"_a, "model"_a = nb::none(), nb::kw_only(),
                        "graph"_a = nb::none(), "max_length"_a = nb::none(),
                        "dimensions"_a = nb::none(), "query_prefix"_a = nb::none(),
                        "document_prefix"_a = nb::none(), "create"_a = true, "device"_a = "auto",
                        "precision"_a = "auto", "threads"_a = 0, "wait"_a = 5,
                        "revision"_a = nb::none(), "metric"_a = nb::none(), "recall"_a = 1.0,
                        "Opens or creates a collection. Rejects a model or setting that differs "
                        "from the stored one. \":memory:\" is a private temporary collection.");
  bind_collection_files(type);
  bind_collection_documents(type);
  bind_collection_search(type);
  type.def("export", export_collection, "path"_a,
           "Writes the documents as JSON Lines, and returns their number.")
      .def("copy", copy_collection, "path"_a, "model"_a = nb::none(), nb::kw_only(),
           "graph"_a = nb::none(), "max_length"_a = nb::none(), "dimensions"_a = nb::none(),
           "query_prefix"_a = nb::none(), "document_prefix"_a = nb::none(),
           "revision"_a = nb::none(), "progress"_a = nb::none(),
           "Writes a consistent copy to a new file. With `model`, the copy is embedded again.")
      .def("close", close_collection,
           "Releases the files and the model. Running calls finish, and later ones raise "
           "ValueError.")
      .def("__enter__", [](nb::object self) { return self; })
      .def("__exit__",
           [](Collection& self, const nb::args& /*exception_info*/) { close_collection(self); })
      .def_prop_ro("metric",
                   [](const Collection& self) {
                     return name_of(call_without_gil([&] { return self.metric(); }));
                   })
      .def_prop_ro("embedder", [](const Collection& self) {
        return set_pickle_owner(nb::find(self), "embedder",
                                nb::cast(call_without_gil([&] { return self.embedder(); })));
      });
}

}  // namespace gnomon::python
