// The methods of Collection that index files and report on them.

#include "collection_arguments.h"

namespace gnomon::python {
namespace {

/// Returns a picklable object with the given attributes.
template <class... Attributes>
nb::object make_namespace(Attributes&&... attributes) {
  return nb::module_::import_("types").attr("SimpleNamespace")(
      std::forward<Attributes>(attributes)...);
}

UpdateReport index_files(Collection& self, nb::handle paths,
                         const std::optional<std::string>& id_field, nb::handle text_field,
                         const std::optional<std::string>& encoding, bool allow_empty,
                         nb::handle include, nb::handle exclude, bool defer_embedding,
                         nb::handle progress) {
  const auto roots = convert_to_vector(paths, to_path);
  const auto warn = [](const std::filesystem::path& /*path*/, const std::exception& error) {
    const nb::gil_scoped_acquire acquire;
    nb::module_::import_("warnings")
        .attr("warn")(decode_surrogateescape(std::string("skipped: ") + error.what()));
  };
  const UpdateOptions options{.id_field = id_field,
                              .text_fields = convert_text_fields(text_field),
                              .on_progress = make_progress_callback(progress, "B"),
                              .on_skip = warn,
                              .allow_empty = allow_empty,
                              .encoding = encoding,
                              .include = convert_globs(include),
                              .exclude = convert_globs(exclude),
                              .defer_embedding = defer_embedding};
  return call_without_gil([&] { return self.index(roots, options); });
}

size_t embed_pending_passages(Collection& self, nb::handle progress) {
  const UpdateOptions options{.on_progress = make_progress_callback(progress, "passages")};
  return call_without_gil([&] { return self.embed_pending(options); });
}

nb::object refresh_sources(Collection& self, int64_t max_bytes, int64_t max_embedded_passages) {
  const RefreshOptions options{
      .max_bytes = to_count(max_bytes, "max_bytes"),
      .max_embedded_passages = to_count(max_embedded_passages, "max_embedded_passages")};
  const RefreshReport report = call_without_gil([&] { return self.refresh(options); });
  return make_namespace("update"_a = report.update,
                        "backlog_file_count"_a = report.backlog_file_count,
                        "pending_passage_count"_a = report.pending_passage_count);
}

size_t remove_indexed_paths(Collection& self, nb::handle paths) {
  const auto roots = convert_to_vector(paths, to_path);
  return call_without_gil([&] { return self.remove_paths(roots); });
}

nb::object get_collection_status(const Collection& self) {
  const CollectionStatus status = call_without_gil([&] { return self.get_status(); });
  nb::dict skipped_files;
  for (const SkippedFile& file : call_without_gil([&] { return self.list_skipped_files(); }))
    skipped_files[nb::cast(file.path)] = decode_surrogateescape(file.cause);
  return make_namespace(
      "sources"_a = status.sources,
      "model"_a = status.model ? decode_surrogateescape(*status.model) : nb::none(),
      "file_count"_a = status.file_count, "document_count"_a = status.document_count,
      "passage_count"_a = status.passage_count,
      "pending_passage_count"_a = status.pending_passage_count, "skipped_files"_a = skipped_files);
}

}  // namespace

void bind_collection_files(nb::class_<Collection>& type) {
  type.def("index", index_files, "paths"_a, nb::kw_only(), "id_field"_a = nb::none(),
           "text_field"_a = nb::none(), "encoding"_a = nb::none(), "allow_empty"_a = false,
           "include"_a = nb::none(), "exclude"_a = nb::none(), "defer_embedding"_a = false,
           "progress"_a = nb::none(),
           "Synchronizes the collection with files and directories. Warns about each unreadable "
           "file inside a directory.")
      .def("embed_pending", embed_pending_passages, nb::kw_only(), "progress"_a = nb::none(),
           "Embeds the passages that have no vector yet, and returns their number.")
      .def("refresh", refresh_sources, nb::kw_only(), "max_bytes"_a = RefreshOptions().max_bytes,
           "max_embedded_passages"_a = RefreshOptions().max_embedded_passages,
           "Runs `index` on the remembered sources, with bounded work.")
      .def("remove_paths", remove_indexed_paths, "paths"_a,
           "Removes the files at or below `paths`, and excludes them from later runs of `index`. "
           "Returns the number of documents removed.")
      .def("get_status", get_collection_status,
           "Returns the sources, the model, the counts, and each skipped file's cause.");
}

}  // namespace gnomon::python
