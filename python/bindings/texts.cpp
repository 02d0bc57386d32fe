#include "texts.h"

#include <simdutf.h>

#include <algorithm>
#include <tuple>

#include "arrow_texts.h"
#include "column_checks.h"
#include "support/buffers.h"
#include "support/errors.h"
#include "support/parallel.h"

namespace gnomon::python {
namespace {

namespace nb = nanobind;

/// Returns an upper bound on the UTF-8 size of `text`, or 0 if it needs no conversion.
size_t get_utf8_capacity(nb::handle text) {
  PyObject* object = text.ptr();
  if (PyBytes_Check(object)) return 0;
  if (!PyUnicode_Check(object)) {
    throw nb::type_error(
        nb::str("a text must be str or bytes, not {}").format(nb::inst_name(text)).c_str());
  }
  const size_t max_bytes_per_char = std::min<size_t>(PyUnicode_KIND(object) + 1, 4);
  return PyUnicode_IS_ASCII(object) ? 0 : max_bytes_per_char * PyUnicode_GET_LENGTH(object);
}

std::string_view convert_to_utf8(nb::handle text, char* buffer) {
  PyObject* object = text.ptr();
  if (PyBytes_Check(object))
    return {PyBytes_AS_STRING(object), static_cast<size_t>(PyBytes_GET_SIZE(object))};
  const void* data = PyUnicode_DATA(object);
  const size_t length = PyUnicode_GET_LENGTH(object);
  if (PyUnicode_IS_ASCII(object)) return {static_cast<const char*>(data), length};
  size_t size = 0;
  if (PyUnicode_KIND(object) == PyUnicode_1BYTE_KIND) {
    size = simdutf::convert_latin1_to_utf8(static_cast<const char*>(data), length, buffer);
  } else if (PyUnicode_KIND(object) == PyUnicode_2BYTE_KIND) {
    size = simdutf::convert_utf16_to_utf8(static_cast<const char16_t*>(data), length, buffer);
  } else {
    size = simdutf::convert_utf32_to_utf8(static_cast<const char32_t*>(data), length, buffer);
  }
  return {buffer, size};
}

void check_utf8_conversion(nb::handle text, std::string_view converted) {
  // simdutf returns size 0 for an unpaired surrogate. CPython's error gives its position.
  if (converted.empty() && PyUnicode_Check(text.ptr()) && PyUnicode_AsUTF8(text.ptr()) == nullptr)
    throw nb::python_error();
}

/// The rows of a column of texts, in one of two representations.
struct TextRows {
  /// If it is not null, it owns `views`.
  std::shared_ptr<const ArrowColumn> column;
  std::vector<std::string_view> views;
  nb::tuple objects;
};

TextRows read_text_rows(nb::handle values, const char* name) {
  if (PyList_CheckExact(values.ptr()) || PyTuple_CheckExact(values.ptr()))
    return {nullptr, {}, nb::tuple(values)};
  reject_table_or_mapping(values, name);
  if (auto column = ArrowColumn::try_import(values, name)) {
    if (std::string_view(column->schema().format) == "+s") throw_table_error(values, name);
    if (auto views = read_arrow_texts(*column, name))
      return {std::move(column), std::move(*views), {}};
  }
  // Iteration over a NumPy array or a pandas Series is several times as slow as `tolist`.
  const bool is_array =
      nb::hasattr(values, "tolist") && nb::getattr(values, "ndim", nb::none()).equal(nb::int_(1));
  return {nullptr, {}, nb::tuple(is_array ? values.attr("tolist")() : values)};
}

[[noreturn]] void throw_row_type_error(nb::handle value, const char* name, size_t row,
                                       const char* expected_type) {
  reject_null(value, name, row);
  throw nb::type_error(fmt::format("{}[{}] must be {}, not {}", name, row, expected_type,
                                   nb::inst_name(value).c_str())
                           .c_str());
}

}  // namespace

Utf8Text::Utf8Text(nb::handle text) {
  const size_t capacity = get_utf8_capacity(text);
  if (capacity > sizeof inline_buffer_)
    heap_buffer_ = std::make_unique_for_overwrite<char[]>(capacity);
  view_ = convert_to_utf8(text, heap_buffer_ ? heap_buffer_.get() : inline_buffer_);
  check_utf8_conversion(text, view_);
}

Utf8Texts::Utf8Texts(nb::handle iterable, size_t thread_count, const char* name) {
  if (PyUnicode_Check(iterable.ptr()) || PyBytes_Check(iterable.ptr())) {
    throw nb::type_error(
        fmt::format("{} must be an iterable of texts, not a single str or bytes", name).c_str());
  }
  TextRows rows = read_text_rows(iterable, name);
  column_ = std::move(rows.column);
  views_ = std::move(rows.views);
  owners_ = std::move(rows.objects);
  if (!column_) convert_objects(thread_count, name);
}

void Utf8Texts::convert_objects(size_t thread_count, const char* name) {
  constexpr size_t kChunkBytes = size_t{256} << 10;
  struct Chunk {
    size_t first_text_index;
    size_t buffer_offset;
  };
  std::vector<Chunk> chunks = {{0, 0}};
  views_.resize(owners_.size());
  const auto get_text = [&](size_t i) { return PyTuple_GET_ITEM(owners_.ptr(), i); };
  for (size_t i = 0, capacity = 0; i < views_.size();) {
    if (!PyUnicode_Check(get_text(i)) && !PyBytes_Check(get_text(i)))
      throw_row_type_error(get_text(i), name, i, "str or bytes");
    capacity += get_utf8_capacity(get_text(i++));
    if (i == views_.size() || capacity - chunks.back().buffer_offset >= kChunkBytes)
      chunks.push_back({i, capacity});
  }
  buffer_ = std::make_unique_for_overwrite<char[]>(chunks.back().buffer_offset);
  request_huge_pages_for_buffer(buffer_.get(), chunks.back().buffer_offset);
  // Workers do not need the GIL, since they only read immutable strings.
  parallel_for(chunks.size() - 1, thread_count, [&](size_t chunk, size_t /*worker*/) {
    char* destination = buffer_.get() + chunks[chunk].buffer_offset;
    for (size_t i = chunks[chunk].first_text_index; i < chunks[chunk + 1].first_text_index; ++i) {
      views_[i] = convert_to_utf8(get_text(i), destination);
      if (views_[i].data() == destination) destination += views_[i].size();
    }
  });
  for (size_t i = 0; i < views_.size(); ++i) check_utf8_conversion(get_text(i), views_[i]);
}

nb::object to_python_str(std::string_view text) {
  uint8_t max_byte = 0;
  for (const char byte : text) max_byte = std::max(max_byte, static_cast<uint8_t>(byte));
  // A maximum lead byte in [0xC4, 0xF0) means that CPython stores the string as UCS-2.
  if (max_byte < 0xC4 || max_byte >= 0xF0) return nb::str(text.data(), text.size());
  const auto length = static_cast<Py_ssize_t>(simdutf::count_utf8(text));
  nb::object result = nb::steal(PyUnicode_New(length, 0xFFFF));
  if (!result) throw nb::python_error();
  std::ignore = simdutf::convert_valid_utf8_to_utf16(
      text.data(), text.size(), static_cast<char16_t*>(PyUnicode_DATA(result.ptr())));
  return result;
}

nb::object decode_surrogateescape(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "surrogateescape"));
}

std::string encode_surrogateescape(nb::handle text) {
  if (!nb::isinstance<nb::str>(text))
    throw nb::type_error(nb::str("an id or field name must be str, not {!r}").format(text).c_str());
  const nb::bytes bytes(text.attr("encode")("utf-8", "surrogateescape"));
  return {bytes.c_str(), bytes.size()};
}

std::vector<std::string> to_document_ids(nb::handle ids) {
  if (nb::isinstance<nb::str>(ids)) return {encode_surrogateescape(ids)};
  const TextRows rows = read_text_rows(ids, "ids");
  std::vector<std::string> document_ids(rows.views.begin(), rows.views.end());
  document_ids.reserve(rows.objects.size());
  for (const nb::handle id : rows.objects) {
    if (!nb::isinstance<nb::str>(id)) throw_row_type_error(id, "ids", document_ids.size(), "str");
    document_ids.push_back(encode_surrogateescape(id));
  }
  return document_ids;
}

}  // namespace gnomon::python
