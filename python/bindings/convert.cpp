#include "convert.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "arrow_vectors.h"
#include "column_checks.h"
#include "support/buffers.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

/// Converts through `__array__`, the buffer protocol, a sequence or DLPack.
nb::object import_numpy_array(nb::handle values) {
  const bool has_only_dlpack =
      nb::hasattr(values, "__dlpack__") && !nb::hasattr(values, "__array__");
  return nb::module_::import_("numpy").attr(has_only_dlpack ? "from_dlpack" : "asarray")(values);
}

char get_dtype_kind(nb::handle array) {
  return nb::cast<std::string>(array.attr("dtype").attr("kind"))[0];
}

void reject_null_rows(nb::handle rows, const char* name) {
  for (size_t index = 0; const nb::handle row : rows) reject_null(row, name, index++);
}

/// Returns `values` as a C-contiguous array of `dtype`. Throws TypeError unless the `dtype.kind` of
/// `values` is in `allowed_kinds`.
nb::object convert_array(nb::handle values, const char* dtype, std::string_view allowed_kinds,
                         const char* name) {
  const nb::object array = import_numpy_array(values);
  if (nb::cast<size_t>(array.attr("size")) > 0 &&
      allowed_kinds.find(get_dtype_kind(array)) == allowed_kinds.npos) {
    // A null makes NumPy convert an integer column to floats or objects.
    if (nb::cast<int>(array.attr("ndim")) == 1) reject_null_rows(array, name);
    throw nb::type_error(nb::str("{} has dtype {}; expected a dtype convertible to {}")
                             .format(name, array.attr("dtype"), dtype)
                             .c_str());
  }
  return nb::module_::import_("numpy").attr("asarray")(array, dtype, "C");
}

/// Converts a C-contiguous float16 matrix to float32 with SIMD, since NumPy's conversion is scalar.
/// Returns nullopt for any other input.
std::optional<nb::object> try_convert_float16(nb::handle values) {
  constexpr nb::dlpack::dtype kFloat16{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  nb::ndarray<nb::ro, nb::ndim<2>, nb::c_contig, nb::device::cpu> input;
  if (!nb::try_cast(values, input, false) || input.dtype() != kFloat16) return std::nullopt;
  Matrix converted;
  {
    const nb::gil_scoped_release release_gil;
    converted = Matrix(input.shape(0), input.shape(1));
    convert_float16_buffer(input.data(), converted.values());
  }
  return to_numpy(std::move(converted), false);
}

/// Copies a non-empty list of 1-D array-likes into a float32 matrix. An error names its row.
nb::object stack_rows(const nb::list& rows, const char* name) {
  reject_null_rows(rows, name);
  Matrix matrix;
  for (size_t index = 0; index < rows.size(); ++index) {
    const std::string row_name = fmt::format("{}[{}]", name, index);
    nb::ndarray<const float, nb::c_contig, nb::device::cpu> row;
    if (!nb::try_cast(rows[index], row, false)) {
      row =
          nb::cast<decltype(row)>(convert_array(rows[index], "float32", "fiub", row_name.c_str()));
    }
    if (row.ndim() != 1)
      throw_error<InvalidArgument>("{} has {} axes; expected 1", row_name, row.ndim());
    if (index == 0) matrix = Matrix(rows.size(), row.size());
    check_row_length(name, index, row.size(), matrix.columns());
    std::copy_n(row.data(), row.size(), matrix.row(index).data());
  }
  return to_numpy(std::move(matrix), false);
}

/// Returns `values` as a C-contiguous float32 NumPy array.
nb::object convert_vectors(nb::handle values, const char* name) {
  // A table of numbers is a matrix, which NumPy converts.
  if (const auto column = is_table(values) ? nullptr : ArrowColumn::try_import(values, name)) {
    if (std::string_view(column->schema().format) == "+s") throw_table_error(values, name);
    if (auto converted = read_arrow_vectors(column, name)) return *converted;
  }
  if (auto converted = has_arrow_interface(values) ? std::nullopt : try_convert_float16(values))
    return *converted;
  nb::object array;
  try {
    array = import_numpy_array(values);
  } catch (const nb::python_error& error) {
    // NumPy does not name the row that makes a list ragged.
    if (!error.matches(PyExc_ValueError) || !nb::isinstance<nb::list>(values)) throw;
    return stack_rows(nb::list(nb::tuple(values)), name);
  }
  if (get_dtype_kind(array) == 'O' && nb::cast<int>(array.attr("ndim")) > 0 && nb::len(array) > 0) {
    const nb::list rows(array.attr("tolist")());
    if (is_table(values)) {
      // A text or a vector in a cell has a length.
      for (const nb::handle cell : nb::list(rows[0])) {
        if (nb::hasattr(cell, "__len__")) throw_table_error(values, name);
      }
    }
    return stack_rows(rows, name);
  }
  return convert_array(array, "float32", "fiub", name);
}

}  // namespace

MatrixArgument::MatrixArgument(nb::handle values, const char* name) {
  // pyarrow warns when nanobind tries its DLPack interface.
  if (has_arrow_interface(values) || !nb::try_cast(values, array_, false) ||
      array_.device_type() != nb::device::cpu::value)
    array_ = nb::cast<decltype(array_)>(convert_vectors(values, name));
  require_vector_or_matrix(array_.ndim(), name);
}

void require_vector_or_matrix(size_t axis_count, const char* name) {
  if (axis_count == 1 || axis_count == 2) return;
  throw_error<InvalidArgument>("{} has {} axes; expected 1 or 2", name, axis_count);
}

nb::ndarray<const int64_t, nb::c_contig> to_int64_array(nb::handle values, const char* name) {
  const nb::object source = import_numpy_array(values);
  const nb::object array = convert_array(source, "int64", "iu", name);
  auto integers = nb::cast<nb::ndarray<const int64_t, nb::c_contig>>(array);
  if (integers.ndim() > 1)
    throw_error<InvalidArgument>("{} has {} axes; expected at most 1", name, integers.ndim());
  // The conversion silently wraps uint64 values above INT64_MAX.
  if (!array.is(source) && !nb::bool_(array.attr("__eq__")(source).attr("all")())) {
    throw_error<InvalidArgument>("{} must fit int64, but contains a value above {}", name,
                                 INT64_MAX);
  }
  return integers;
}

Int32Array::Int32Array(nb::handle input, const char* name) {
  const auto array = nb::cast<nb::ndarray<const int64_t, nb::c_contig>>(
      convert_array(input, "int64", "iub", name));
  shape.assign(array.shape_ptr(), array.shape_ptr() + array.ndim());
  values.reserve(array.size());
  for (const int64_t value : std::span(array.data(), array.size())) {
    if (!std::in_range<int32_t>(value))
      throw_error<InvalidArgument>("{} must fit int32, but contains {}", name, value);
    values.push_back(static_cast<int32_t>(value));
  }
}

std::filesystem::path to_path(nb::handle value) {
  return nb::cast<std::filesystem::path>(nb::module_::import_("os").attr("fspath")(value));
}

size_t to_count(int64_t value, const char* name) {
  if (value >= 0) return static_cast<size_t>(value);
  throw_error<InvalidArgument>("{} is {}; expected a non-negative integer", name, value);
}

std::optional<size_t> to_count(std::optional<int64_t> value, const char* name) {
  return value ? std::optional(to_count(*value, name)) : std::nullopt;
}

nb::object to_numpy(Matrix matrix, bool as_vector) {
  const auto owner = std::make_shared<Matrix>(std::move(matrix));
  const std::array shape = {owner->rows(), owner->columns()};
  return wrap_as_numpy(owner, owner->values().data(), std::span(shape).subspan(as_vector ? 1 : 0));
}

}  // namespace gnomon::python
