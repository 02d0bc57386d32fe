#include "column_checks.h"

#include <cmath>

#include "support/errors.h"

namespace gnomon::python {

namespace nb = nanobind;

void throw_null_row(std::string_view name, size_t row) {
  throw nb::type_error(fmt::format("{}[{}] is null; drop or fill null values", name, row).c_str());
}

void reject_null(nb::handle value, std::string_view name, size_t row) {
  const std::string_view type_name = Py_TYPE(value.ptr())->tp_name;
  if (value.is_none() || type_name.ends_with("NAType") || type_name.ends_with("NaTType") ||
      (PyFloat_Check(value.ptr()) && std::isnan(PyFloat_AS_DOUBLE(value.ptr()))))
    throw_null_row(name, row);
}

void check_row_length(std::string_view name, size_t row, size_t length, size_t first_length) {
  if (length == first_length) return;
  throw_error<InvalidArgument>("{0}[{1}] has length {2}; expected {3}, the length of {0}[0]", name,
                               row, length, first_length);
}

bool is_table(nb::handle values) {
  // A pandas Series instance also exposes its index labels as attributes.
  return nb::hasattr(values.type(), "columns") || nb::hasattr(values.type(), "column_names");
}

void throw_table_error(nb::handle values, std::string_view name) {
  throw nb::type_error(
      fmt::format(R"({} has type {}, with named columns; pass one column, such as table["name"])",
                  name, nb::inst_name(values).c_str())
          .c_str());
}

void reject_table_or_mapping(nb::handle values, std::string_view name) {
  if (is_table(values)) throw_table_error(values, name);
  if (!nb::isinstance(values, nb::module_::import_("collections.abc").attr("Mapping"))) return;
  throw nb::type_error(
      fmt::format("{} has type {}, a mapping; pass one column, or its keys() or values()", name,
                  nb::inst_name(values).c_str())
          .c_str());
}

void reject_set(nb::handle values, std::string_view name) {
  if (!PyAnySet_Check(values.ptr())) return;
  throw nb::type_error(
      fmt::format("{} is a set, whose order is arbitrary; pass a list or a column", name).c_str());
}

}  // namespace gnomon::python
