#include "collection_arguments.h"

#include "column_checks.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

/// Encodes metadata and filters. NumPy scalars and arrays are converted to Python values.
class JsonEncoder {
 public:
  std::string encode(nb::handle value) const {
    return value.is_none() ? "{}" : nb::cast<std::string>(encode_(value));
  }

 private:
  static nb::object convert_numpy_value(nb::handle value) {
    const nb::module_ numpy = nb::module_::import_("numpy");
    // `tolist` returns a longdouble unchanged.
    if (nb::isinstance(value, numpy.attr("floating"))) return nb::float_(value);
    if (nb::isinstance(value, numpy.attr("generic")) ||
        nb::isinstance(value, numpy.attr("ndarray"))) {
      // `tolist` would turn a datetime64 or timedelta64 in nanoseconds into an integer.
      const auto kind = nb::cast<std::string>(value.attr("dtype").attr("kind"));
      if (kind != "M" && kind != "m") return value.attr("tolist")();
    }
    throw nb::type_error(nb::str("Object of type {} is not JSON serializable")
                             .format(value.type().attr("__name__"))
                             .c_str());
  }

  nb::object encode_ = nb::module_::import_("json")
                           .attr("JSONEncoder")("allow_nan"_a = false,
                                                "default"_a = nb::cpp_function(convert_numpy_value))
                           .attr("encode");
};

}  // namespace

std::optional<std::vector<std::string>> convert_globs(nb::handle globs) {
  if (globs.is_none()) return std::nullopt;
  return convert_to_vector(globs, [](nb::handle glob) { return to_path(glob).string(); });
}

void warn_about_skip(const std::filesystem::path& /*path*/, const std::exception& error) {
  const nb::gil_scoped_acquire acquire;
  nb::module_::import_("warnings")
      .attr("warn")(decode_surrogateescape(std::string("skipped: ") + error.what()));
}

std::vector<std::string> convert_text_fields(nb::handle text_field) {
  if (text_field.is_none()) return {};
  auto fields = convert_to_vector(text_field, encode_surrogateescape);
  if (fields.empty())
    throw InvalidArgument("text_field is an empty list; expected at least one field name");
  return fields;
}

DocumentFilter convert_filter(nb::handle where, nb::handle under, nb::handle include,
                              nb::handle exclude) {
  DocumentFilter filter;
  if (!where.is_none()) filter.where = JsonEncoder().encode(where);
  if (!under.is_none()) filter.under = convert_to_vector(under, to_path);
  if (!include.is_none()) filter.include = *convert_globs(include);
  if (!exclude.is_none()) filter.exclude = *convert_globs(exclude);
  // An empty list matches nothing.
  if (!include.is_none() && filter.include.empty()) filter.under.paths.emplace();
  return filter;
}

std::vector<std::string> convert_metadata(nb::handle metadata, nb::handle ids, size_t id_count) {
  const JsonEncoder encoder;
  if (nb::isinstance<nb::str>(ids)) return {encoder.encode(metadata)};
  reject_table_or_mapping(metadata, "metadata");
  std::vector<std::string> records;
  records.reserve(id_count);
  const nb::tuple rows(nb::hasattr(metadata, "to_pylist") ? metadata.attr("to_pylist")()
                                                          : nb::borrow(metadata));
  try {
    for (const nb::handle record : rows) records.push_back(encoder.encode(record));
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_ValueError) && !error.matches(PyExc_TypeError)) throw;
    const nb::str message = nb::str("metadata[{}]: {}").format(records.size(), error.value());
    if (error.matches(PyExc_TypeError)) throw nb::type_error(message.c_str());
    throw nb::value_error(message.c_str());
  }
  if (records.size() != id_count) {
    throw_error<InvalidArgument>("len(metadata) is {}; expected len(ids) = {}", records.size(),
                                 id_count);
  }
  return records;
}

}  // namespace gnomon::python
