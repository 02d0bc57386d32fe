// The methods of Collection that read and write documents by id or by filter.

#include "collection_arguments.h"
#include "column_checks.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

/// For ids that are paired with another argument. The ids of a dict are its keys.
std::vector<std::string> convert_ordered_ids(nb::handle ids) {
  reject_set(ids, "ids");
  if (nb::isinstance<nb::dict>(ids)) return to_document_ids(nb::tuple(ids));
  return to_document_ids(ids);
}

std::vector<Document> convert_documents(nb::handle ids, nb::handle input, nb::handle metadata) {
  reject_set(input, "texts");
  std::vector<std::string> document_ids = convert_ordered_ids(ids);
  const Utf8Texts utf8_texts(nb::isinstance<nb::str>(ids) ? nb::make_tuple(input) : input);
  const std::span<const std::string_view> texts = utf8_texts;
  if (texts.size() != document_ids.size()) {
    throw_error<InvalidArgument>("len(texts) is {}; expected len(ids) = {}", texts.size(),
                                 document_ids.size());
  }
  std::vector<std::string> records = metadata.is_none()
                                         ? std::vector<std::string>(texts.size(), "{}")
                                         : convert_metadata(metadata, ids, texts.size());
  std::vector<Document> documents;
  documents.reserve(texts.size());
  for (size_t i = 0; i < texts.size(); ++i)
    documents.push_back({std::move(document_ids[i]), std::string(texts[i]), std::move(records[i])});
  return documents;
}

UpdateReport upsert_documents(Collection& self, nb::handle ids, nb::handle texts,
                              nb::handle metadata, nb::handle vectors, nb::handle progress) {
  const std::vector<Document> documents = convert_documents(ids, texts, metadata);
  const UpdateOptions options{.on_progress = make_progress_callback(progress)};
  if (vectors.is_none()) return call_without_gil([&] { return self.upsert(documents, options); });
  const MatrixArgument rows(vectors, "vectors");
  return call_without_gil([&] { return self.upsert(documents, MatrixView(rows), options); });
}

void update_document_metadata(Collection& self, nb::handle ids, nb::handle metadata) {
  const std::vector<std::string> document_ids = convert_ordered_ids(ids);
  const auto records = convert_metadata(metadata, ids, document_ids.size());
  call_without_gil([&] { self.update_metadata(document_ids, records); });
}

size_t delete_documents(Collection& self, nb::handle ids, nb::handle where, nb::handle under,
                        nb::handle include, nb::handle exclude) {
  if (ids.is_none()) {
    const DocumentFilter filter = convert_filter(where, under, include, exclude);
    return call_without_gil([&] { return self.remove_matching(filter); });
  }
  if (!where.is_none() || !under.is_none() || !include.is_none() || !exclude.is_none())
    throw InvalidArgument("delete takes either ids or where, under, include and exclude, not both");
  const std::vector<std::string> document_ids = to_document_ids(ids);
  return call_without_gil([&] { return self.remove(document_ids); });
}

std::optional<Document> get_document(const Collection& self, nb::handle id) {
  const std::string document_id = encode_surrogateescape(id);
  return call_without_gil([&] { return self.get(document_id); });
}

std::vector<Document> list_documents(const Collection& self, nb::handle where, nb::handle under,
                                     nb::handle include, nb::handle exclude,
                                     std::optional<int64_t> limit, nb::handle after) {
  ListOptions options{convert_filter(where, under, include, exclude),
                      to_count(limit, "limit").value_or(kNoLimit)};
  if (!after.is_none()) options.after = encode_surrogateescape(after);
  return call_without_gil([&] { return self.list(options); });
}

size_t count_documents(const Collection& self, nb::handle where, nb::handle under,
                       nb::handle include, nb::handle exclude) {
  const DocumentFilter filter = convert_filter(where, under, include, exclude);
  return call_without_gil([&] { return self.count(filter); });
}

}  // namespace

void bind_collection_documents(nb::class_<Collection>& type) {
  type.def("upsert", upsert_documents, "ids"_a, "texts"_a, "metadata"_a = nb::none(),
           "vectors"_a = nb::none(), nb::kw_only(), "progress"_a = nb::none(),
           "Inserts or replaces one or more documents. With `vectors`, each is one passage, and "
           "nothing is embedded.")
      .def("update_metadata", update_document_metadata, "ids"_a, "metadata"_a,
           "Atomically replaces the metadata of upserted documents.")
      .def("delete", delete_documents, "ids"_a = nb::none(), nb::kw_only(), "where"_a = nb::none(),
           "under"_a = nb::none(), "include"_a = nb::none(), "exclude"_a = nb::none(),
           "Removes the documents with `ids`, or those that pass a filter with at least one "
           "condition. Returns the number removed.")
      .def("get", get_document, "id"_a, "Returns the document, or None if `id` is not found.")
      .def("list", list_documents, nb::kw_only(), "where"_a = nb::none(), "under"_a = nb::none(),
           "include"_a = nb::none(), "exclude"_a = nb::none(), "limit"_a = nb::none(),
           "after"_a = nb::none(),
           "Returns up to `limit` documents that pass the filter, in id order, starting after the "
           "id `after`.")
      .def("count", count_documents, nb::kw_only(), "where"_a = nb::none(), "under"_a = nb::none(),
           "include"_a = nb::none(), "exclude"_a = nb::none(),
           "Returns the number of documents that pass the filter.")
      .def("__len__", &Collection::size, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace gnomon::python
