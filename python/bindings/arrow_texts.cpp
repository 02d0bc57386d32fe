#include "arrow_texts.h"

#include "column_checks.h"
#include "support/errors.h"

namespace gnomon::python {
namespace {

using ArrowTextReader = std::string_view (*)(const ArrowArray&, int64_t index);

template <class Offset>
std::string_view read_text_by_offsets(const ArrowArray& array, int64_t index) {
  const auto begin = read_element<Offset>(array, index);
  const auto end = read_element<Offset>(array, index + 1);
  if (begin < 0 || end < begin)
    throw_error<InvalidArgument>("an Arrow string has the invalid offsets {} and {}", begin, end);
  return {static_cast<const char*>(array.buffers[2]) + begin, static_cast<size_t>(end - begin)};
}

std::string_view read_text_by_view(const ArrowArray& array, int64_t index) {
  struct View {
    uint32_t size;
    uint32_t prefix;
    uint32_t buffer_index;
    uint32_t offset;
  };
  // A short text replaces the members after `size`.
  constexpr size_t kMaxInlineSize = 12;
  const auto view = read_element<View>(array, index);
  if (view.size <= kMaxInlineSize)
    return {get_element_address(array, index, sizeof(View)) + sizeof view.size, view.size};
  return {static_cast<const char*>(array.buffers[2 + view.buffer_index]) + view.offset, view.size};
}

/// Returns null if `format` is not a string or binary type.
ArrowTextReader select_text_reader(std::string_view format) {
  if (format == "u" || format == "z") return read_text_by_offsets<int32_t>;
  if (format == "U" || format == "Z") return read_text_by_offsets<int64_t>;
  return format == "vu" || format == "vz" ? read_text_by_view : nullptr;
}

}  // namespace

std::optional<std::vector<std::string_view>> read_arrow_texts(const ArrowColumn& column,
                                                              const char* name) {
  const ArrowSchema& schema = column.schema();
  const std::string_view value_format =
      (schema.dictionary != nullptr ? *schema.dictionary : schema).format;
  if (value_format == "n" && column.count_rows() > 0) throw_null_row(name, 0);
  const ArrowTextReader read_text = select_text_reader(value_format);
  if (read_text == nullptr) return std::nullopt;

  std::vector<std::string_view> texts;
  texts.reserve(column.count_rows());
  const auto append_text = [&](const ArrowArray& values, int64_t index) {
    if (is_null_element(values, index)) throw_null_row(name, texts.size());
    texts.push_back(read_text(values, index));
  };
  for (const ArrowArray& chunk : column.chunks()) {
    // The format of a dictionary-encoded column is that of its indices.
    const bool is_dictionary = visit_integer_format(schema.format, [&]<class Index>(Index) {
      for (int64_t row = 0; row < chunk.length; ++row) {
        if (is_null_element(chunk, row)) throw_null_row(name, texts.size());
        const auto index = static_cast<uint64_t>(+read_element<Index>(chunk, row));
        if (index >= static_cast<uint64_t>(chunk.dictionary->length)) {
          throw_error<InvalidArgument>("{}[{}] has dictionary index {}; expected less than {}",
                                       name, texts.size(), index, chunk.dictionary->length);
        }
        append_text(*chunk.dictionary, static_cast<int64_t>(index));
      }
    });
    if (is_dictionary) continue;
    for (int64_t row = 0; row < chunk.length; ++row) append_text(chunk, row);
  }
  return texts;
}

}  // namespace gnomon::python
