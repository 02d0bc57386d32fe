#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// UTF-8 views of Python strings. Bytes and ASCII strings are not copied. Other strings are
/// transcoded with simdutf, since CPython's conversion is as slow as tokenization and caches its
/// result for the lifetime of the string.
namespace gnomon::python {

/// One str or bytes, which must outlive this object.
class Utf8Text {
 public:
  explicit Utf8Text(nanobind::handle text);
  Utf8Text(const Utf8Text&) = delete;

  operator std::string_view() const { return view_; }
  size_t size() const { return view_.size(); }

 private:
  std::string_view view_;
  std::unique_ptr<char[]> heap_buffer_;
  char inline_buffer_[16384];
};

class ArrowColumn;

/// An iterable of str or bytes, or an Arrow column, whose buffers are not copied. Holds references,
/// so that another thread cannot free the elements while the GIL is released.
class Utf8Texts {
 public:
  /// `name` is the parameter name for error messages.
  explicit Utf8Texts(nanobind::handle iterable, size_t thread_count = 1,
                     const char* name = "texts");
  operator std::span<const std::string_view>() const { return views_; }

 private:
  void convert_objects(size_t thread_count, const char* name);

  std::shared_ptr<const ArrowColumn> column_;
  nanobind::tuple owners_;
  std::unique_ptr<char[]> buffer_;
  std::vector<std::string_view> views_;
};

/// `text` must be valid UTF-8.
nanobind::object to_python_str(std::string_view text);

/// Convert file names and document ids, which may be invalid UTF-8, without loss.
nanobind::object decode_surrogateescape(const std::string& bytes);
std::string encode_surrogateescape(nanobind::handle text);

/// Converts one str, an iterable of str or an Arrow column.
std::vector<std::string> to_document_ids(nanobind::handle ids);

}  // namespace gnomon::python
