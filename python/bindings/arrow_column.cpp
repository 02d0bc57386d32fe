#include "arrow_column.h"

#include <utility>

#include "support/errors.h"

namespace gnomon::python {
namespace {

namespace nb = nanobind;

/// The layout is fixed by the Arrow C stream interface.
struct ArrowArrayStream {
  int (*get_schema)(ArrowArrayStream*, ArrowSchema*);
  int (*get_next)(ArrowArrayStream*, ArrowArray*);
  const char* (*get_last_error)(ArrowArrayStream*);
  void (*release)(ArrowArrayStream*);
  void* private_data;
};

template <class T>
T& get_capsule_content(nb::handle capsule, const char* capsule_name) {
  void* pointer = PyCapsule_GetPointer(capsule.ptr(), capsule_name);
  if (pointer == nullptr) throw nb::python_error();
  return *static_cast<T*>(pointer);
}

/// A NumPy-backed pandas column would be converted, with stricter rules than NumPy's.
bool has_numpy_dtype(nb::handle values) {
  return nb::hasattr(values.type(), "dtype") &&
         nb::isinstance(values.attr("dtype"), nb::module_::import_("numpy").attr("dtype"));
}

}  // namespace

bool has_arrow_interface(nb::handle values) {
  return nb::hasattr(values, "__arrow_c_array__") || nb::hasattr(values, "__arrow_c_stream__");
}

std::shared_ptr<const ArrowColumn> ArrowColumn::try_import(nb::handle values,
                                                           const char* name) try {
  if (!has_arrow_interface(values) || has_numpy_dtype(values)) return nullptr;
  auto column = std::make_shared<ArrowColumn>();
  if (nb::hasattr(values, "__arrow_c_array__")) {
    column->import_array(values.attr("__arrow_c_array__")());
  } else {
    column->import_stream(values.attr("__arrow_c_stream__")(), name);
  }
  return column;
} catch (const nb::python_error& error) {
  // pandas has the interface even if pyarrow, which implements it, is not installed.
  if (error.matches(PyExc_ImportError)) return nullptr;
  throw;
}

ArrowColumn::~ArrowColumn() {
  for (ArrowArray& chunk : chunks_) {
    if (chunk.release != nullptr) chunk.release(&chunk);
  }
  if (schema_.release != nullptr) schema_.release(&schema_);
}

size_t ArrowColumn::count_rows() const {
  size_t row_count = 0;
  for (const ArrowArray& chunk : chunks_) row_count += chunk.length;
  return row_count;
}

void ArrowColumn::import_array(nb::handle capsules) {
  // A struct whose `release` is null has been moved, so its capsule does not release it.
  schema_ = std::exchange(get_capsule_content<ArrowSchema>(capsules[0], "arrow_schema"), {});
  chunks_.push_back(std::exchange(get_capsule_content<ArrowArray>(capsules[1], "arrow_array"), {}));
}

void ArrowColumn::import_stream(nb::handle capsule, const char* name) {
  auto& stream = get_capsule_content<ArrowArrayStream>(capsule, "arrow_array_stream");
  const auto check_status = [&](int status) {
    if (status == 0) return;
    const char* message = stream.get_last_error(&stream);
    throw_error<InvalidArgument>("cannot read the Arrow stream of {}: {} (error code {})", name,
                                 message == nullptr ? "no message" : message, status);
  };
  check_status(stream.get_schema(&stream, &schema_));
  // A table is never read, which would consume a one-shot reader.
  if (std::string_view(schema_.format) == "+s") return;
  do {
    check_status(stream.get_next(&stream, &chunks_.emplace_back()));
  } while (chunks_.back().release != nullptr);
  chunks_.pop_back();
}

}  // namespace gnomon::python
