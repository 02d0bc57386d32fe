#pragma once

#include <nanobind/stl/vector.h>

#include "convert.h"
#include "gnomon/collection.h"

/// Argument conversions shared by the bindings of Collection.
namespace gnomon::python {

void bind_collection_files(nb::class_<Collection>& type);
void bind_collection_documents(nb::class_<Collection>& type);
void bind_collection_search(nb::class_<Collection>& type);

/// Applies `convert` to a single str or path, or to each element of an iterable.
template <class Convert>
auto convert_to_vector(nb::handle values, const Convert& convert) {
  std::vector<decltype(convert(values))> results;
  const bool is_single = nb::isinstance<nb::str>(values) || nb::hasattr(values, "__fspath__");
  for (const nb::handle value : is_single ? nb::make_tuple(values) : nb::tuple(values))
    results.push_back(convert(value));
  return results;
}

/// An `on_skip` callback that issues a UserWarning. It acquires the GIL.
void warn_about_skip(const std::filesystem::path& path, const std::exception& error);

/// Returns nullopt for None.
std::optional<std::vector<std::string>> convert_globs(nb::handle globs);
/// Returns no fields for None.
std::vector<std::string> convert_text_fields(nb::handle text_field);
/// An argument that is None adds no condition.
DocumentFilter convert_filter(nb::handle where, nb::handle under, nb::handle include,
                              nb::handle exclude);
/// Returns a JSON text for each of `ids`, which has `id_count` elements.
std::vector<std::string> convert_metadata(nb::handle metadata, nb::handle ids, size_t id_count);

}  // namespace gnomon::python
