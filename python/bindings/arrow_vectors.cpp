#include "arrow_vectors.h"

#include <array>
#include <cstdlib>

#include "column_checks.h"
#include "convert.h"
#include "support/buffers.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

/// Converts `output.size()` elements of `values`, starting at `first_index`.
using ArrowNumberConverter = void (*)(const ArrowArray& values, int64_t first_index,
                                      std::span<float> output);

template <class T>
void convert_arrow_numbers(const ArrowArray& values, int64_t first_index, std::span<float> output) {
  for (int64_t index = first_index; float& value : output)
    value = static_cast<float>(read_element<T>(values, index++));
}

void convert_arrow_float16(const ArrowArray& values, int64_t first_index, std::span<float> output) {
  convert_float16_buffer(get_element_address(values, first_index, sizeof(uint16_t)), output);
}

/// Returns null if `schema` is not a numeric type.
ArrowNumberConverter select_number_converter(const ArrowSchema& schema) {
  if (schema.dictionary != nullptr) return nullptr;
  const std::string_view format = schema.format;
  if (format == "e") return convert_arrow_float16;
  if (format == "f") return convert_arrow_numbers<float>;
  if (format == "g") return convert_arrow_numbers<double>;
  ArrowNumberConverter converter = nullptr;
  visit_integer_format(format, [&]<class T>(T) { converter = convert_arrow_numbers<T>; });
  return converter;
}

/// Locates the rows of a list column in its child array.
class ArrowListLayout {
 public:
  static std::optional<ArrowListLayout> try_parse(const char* format) {
    const std::string_view name = format;
    if (name == "+l" || name == "+L") return ArrowListLayout(name == "+L", std::nullopt);
    if (!name.starts_with("+w:")) return std::nullopt;
    return ArrowListLayout(false, std::strtoll(format + 3, nullptr, 10));
  }

  std::optional<int64_t> get_fixed_length() const { return fixed_length_; }
  /// Returns the child index of the first value of `row`, which may equal `chunk.length`.
  int64_t get_row_offset(const ArrowArray& chunk, int64_t row) const {
    if (fixed_length_) return (chunk.offset + row) * *fixed_length_;
    return is_large_ ? read_element<int64_t>(chunk, row) : read_element<int32_t>(chunk, row);
  }

 private:
  ArrowListLayout(bool is_large, std::optional<int64_t> fixed_length)
      : is_large_(is_large), fixed_length_(fixed_length) {}

  bool is_large_;
  std::optional<int64_t> fixed_length_;
};

/// Checks that no row or component is null and that all rows have one length, which it returns.
size_t validate_arrow_rows(const ArrowColumn& column, const ArrowListLayout& layout,
                           const char* name) {
  std::optional<int64_t> dimension = layout.get_fixed_length();
  size_t column_row = 0;
  for (const ArrowArray& chunk : column.chunks()) {
    const ArrowArray& values = *chunk.children[0];
    for (int64_t row = 0; row < chunk.length; ++row, ++column_row) {
      if (is_null_element(chunk, row)) throw_null_row(name, column_row);
      const int64_t begin = layout.get_row_offset(chunk, row);
      const int64_t end = layout.get_row_offset(chunk, row + 1);
      if (!dimension) dimension = end - begin;
      check_row_length(name, column_row, end - begin, *dimension);
      for (int64_t index = begin; values.null_count != 0 && index < end; ++index) {
        if (is_null_element(values, index))
          throw_null_row(fmt::format("{}[{}]", name, column_row), index - begin);
      }
    }
  }
  return dimension.value_or(0);
}

}  // namespace

std::optional<nb::object> read_arrow_vectors(const std::shared_ptr<const ArrowColumn>& column,
                                             const char* name) {
  const auto layout = ArrowListLayout::try_parse(column->schema().format);
  if (!layout) return std::nullopt;
  const ArrowNumberConverter convert = select_number_converter(*column->schema().children[0]);
  if (convert == nullptr) return std::nullopt;
  const std::array shape = {column->count_rows(), validate_arrow_rows(*column, *layout, name)};

  // Rows of equal length with no nulls are contiguous within each chunk.
  if (convert == convert_arrow_numbers<float> && column->chunks().size() == 1 && shape[0] > 0) {
    const ArrowArray& chunk = column->chunks()[0];
    const char* data =
        get_element_address(*chunk.children[0], layout->get_row_offset(chunk, 0), sizeof(float));
    if (reinterpret_cast<uintptr_t>(data) % alignof(float) == 0)
      return wrap_as_numpy(column, reinterpret_cast<const float*>(data), shape);
  }
  Matrix matrix;
  call_without_gil([&] {
    matrix = Matrix(shape[0], shape[1]);
    std::span<float> output = matrix.values();
    for (const ArrowArray& chunk : column->chunks()) {
      const size_t value_count = chunk.length * shape[1];
      if (value_count == 0) continue;
      convert(*chunk.children[0], layout->get_row_offset(chunk, 0), output.first(value_count));
      output = output.subspan(value_count);
    }
  });
  return to_numpy(std::move(matrix), false);
}

}  // namespace gnomon::python
