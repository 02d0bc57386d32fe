// Uses the NumPy C API directly: nanobind's ndarray export takes about 1 us, which dominates the
// latency of a short call.

#include "convert.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace gnomon::python {

template <class T>
nb::object wrap_as_numpy(std::shared_ptr<const void> owner, T* data,
                         std::span<const size_t> shape) {
  using Owner = std::shared_ptr<const void>;
  using Value = std::remove_const_t<T>;
  constexpr int kNumpyType = std::is_same_v<Value, float> ? NPY_FLOAT32
                             : sizeof(Value) == 4         ? NPY_INT32
                                                          : NPY_INT64;
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  nb::capsule capsule(new Owner(std::move(owner)),
                      [](void* pointer) noexcept { delete static_cast<Owner*>(pointer); });
  nb::object array =
      nb::steal(PyArray_New(&PyArray_Type, static_cast<int>(shape.size()),
                            reinterpret_cast<const npy_intp*>(shape.data()), kNumpyType, nullptr,
                            const_cast<Value*>(data), 0,
                            std::is_const_v<T> ? NPY_ARRAY_CARRAY_RO : NPY_ARRAY_CARRAY, nullptr));
  if (!array) throw nb::python_error();
  // If `data` is null, as for an empty array, NumPy allocates the buffer and needs no base object.
  if (data != nullptr && PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()),
                                               capsule.release().ptr()) < 0)
    throw nb::python_error();
  return array;
}

using Shape = std::span<const size_t>;
template nb::object wrap_as_numpy(std::shared_ptr<const void>, float*, Shape);
template nb::object wrap_as_numpy(std::shared_ptr<const void>, const float*, Shape);
template nb::object wrap_as_numpy(std::shared_ptr<const void>, const int32_t*, Shape);
template nb::object wrap_as_numpy(std::shared_ptr<const void>, int64_t*, Shape);
template nb::object wrap_as_numpy(std::shared_ptr<const void>, const int64_t*, Shape);

}  // namespace gnomon::python
