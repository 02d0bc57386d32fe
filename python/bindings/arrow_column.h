#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <cstring>
#include <deque>
#include <memory>
#include <string_view>

/// Imports columns through the Arrow PyCapsule interface, which needs no Arrow library.
namespace gnomon::python {

// The layouts of these two structs are fixed by the Arrow C data interface.

struct ArrowSchema {
  const char* format;
  const char* name;
  const char* metadata;
  int64_t flags;
  int64_t child_count;
  ArrowSchema** children;
  ArrowSchema* dictionary;
  void (*release)(ArrowSchema*);
  void* private_data;
};

struct ArrowArray {
  int64_t length;
  int64_t null_count;
  int64_t offset;
  int64_t buffer_count;
  int64_t child_count;
  const void** buffers;
  ArrowArray** children;
  ArrowArray* dictionary;
  void (*release)(ArrowArray*);
  void* private_data;
};

/// Returns whether `values` implements `__arrow_c_array__` or `__arrow_c_stream__`.
bool has_arrow_interface(nanobind::handle values);

/// Owns a column's schema and chunks. Their buffers are shared with the producer.
class ArrowColumn {
 public:
  /// Returns null unless `values` can export Arrow buffers. `name` is the parameter name for error
  /// messages.
  static std::shared_ptr<const ArrowColumn> try_import(nanobind::handle values, const char* name);
  ArrowColumn() = default;
  ArrowColumn(const ArrowColumn&) = delete;
  ~ArrowColumn();

  const ArrowSchema& schema() const { return schema_; }
  const std::deque<ArrowArray>& chunks() const { return chunks_; }
  size_t count_rows() const;

 private:
  void import_array(nanobind::handle capsules);
  void import_stream(nanobind::handle capsule, const char* name);

  ArrowSchema schema_{};
  std::deque<ArrowArray> chunks_;
};

// In the accessors below, `index` is relative to `array.offset`.

/// Returns the address of an element of a fixed-width buffer, which may be unaligned.
inline const char* get_element_address(const ArrowArray& array, int64_t index,
                                       size_t element_size) {
  return static_cast<const char*>(array.buffers[1]) + (array.offset + index) * element_size;
}

/// Reads a value, an offset or a string view.
template <class T>
T read_element(const ArrowArray& array, int64_t index) {
  T value;
  std::memcpy(&value, get_element_address(array, index, sizeof(T)), sizeof(T));
  return value;
}

/// `array` must not have the null type, which has no validity bitmap.
inline bool is_null_element(const ArrowArray& array, int64_t index) {
  if (array.null_count == 0 || array.buffers[0] == nullptr) return false;
  const int64_t bit = array.offset + index;
  return (static_cast<const uint8_t*>(array.buffers[0])[bit / 8] >> (bit % 8) & 1) == 0;
}

/// If `format` is an integer type, calls `visit` with a zero of that type and returns true.
template <class Visit>
bool visit_integer_format(std::string_view format, const Visit& visit) {
  const auto try_type = [&](std::string_view type_format, auto zero) {
    if (format == type_format) visit(zero);
    return format == type_format;
  };
  return try_type("c", int8_t{}) || try_type("C", uint8_t{}) || try_type("s", int16_t{}) ||
         try_type("S", uint16_t{}) || try_type("i", int32_t{}) || try_type("I", uint32_t{}) ||
         try_type("l", int64_t{}) || try_type("L", uint64_t{});
}

}  // namespace gnomon::python
