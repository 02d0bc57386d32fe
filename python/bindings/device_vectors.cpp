#include "device_vectors.h"

#include <array>

#include "arrow_column.h"
#include "gnomon/error.h"

namespace gnomon::python {
namespace {

constexpr int kCudaDeviceType = nb::device::cuda::value;

DeviceMatrixView::Type to_element_type(nb::dlpack::dtype dtype, const char* name) {
  using enum DeviceMatrixView::Type;
  const auto code = static_cast<nb::dlpack::dtype_code>(dtype.code);
  if (code == nb::dlpack::dtype_code::Bfloat) return kBF16;
  if (code == nb::dlpack::dtype_code::Float && dtype.bits <= 64)
    return dtype.bits == 16 ? kF16 : dtype.bits == 32 ? kF32 : kF64;
  throw nb::type_error(nb::str("{} has DLPack type code {} with {} bits; expected bfloat16, "
                               "float16, float32 or float64 on a GPU")
                           .format(name, dtype.code, dtype.bits)
                           .c_str());
}

std::vector<size_t> get_shape(const DeviceVectors& self) {
  return self.is_vector ? std::vector{self.matrix.columns}
                        : std::vector{self.matrix.rows, self.matrix.columns};
}

/// The producing stream is already synchronized, so the `stream` option is not needed.
nb::object to_dlpack(nb::pointer_and_handle<DeviceVectors> self, const nb::kwargs& options) {
  if (options.get("copy", nb::none()).is(nb::bool_(true)))
    throw nb::buffer_error("DeviceVectors does not support copy=True");
  const DeviceMatrix& matrix = self.p->matrix;
  const std::vector<size_t> shape = get_shape(*self.p);
  return nb::ndarray<>(matrix.values.get(), shape.size(), shape.data(), self.h, nullptr,
                       nb::dtype<float>(), kCudaDeviceType, matrix.ordinal)
      .cast();
}

}  // namespace

std::optional<DeviceMatrixArgument> DeviceMatrixArgument::try_import(nb::handle values,
                                                                     const char* name) {
  // pyarrow's `__dlpack_device__` raises for a list type. Both Arrow interfaces use host memory.
  if (!nb::hasattr(values, "__dlpack_device__") || has_arrow_interface(values) ||
      !nb::int_(values.attr("__dlpack_device__")()[0]).equal(nb::int_(kCudaDeviceType)))
    return std::nullopt;
  // Stream 1 is the legacy default stream; the library's work is ordered after it.
  const auto array = nb::cast<nb::ndarray<nb::ro>>(values.attr("__dlpack__")("stream"_a = 1));
  require_vector_or_matrix(array.ndim(), name);
  const size_t last_axis = array.ndim() - 1;
  return DeviceMatrixArgument{
      array,
      {array.data(), last_axis == 0 ? 1 : array.shape(0), array.shape(last_axis), array.device_id(),
       to_element_type(array.dtype(), name), array.stride(0), array.stride(last_axis)},
      last_axis == 0};
}

void bind_device_vectors(nb::module_& module) {
  nb::class_<DeviceVectors>(
      module, "DeviceVectors",
      "float32 vectors on a GPU, for an Index or for any library's `from_dlpack`.")
      .def_prop_ro("shape",
                   [](const DeviceVectors& self) {
                     return self.is_vector ? nb::make_tuple(self.matrix.columns)
                                           : nb::make_tuple(self.matrix.rows, self.matrix.columns);
                   })
      .def("__dlpack__", to_dlpack)
      .def("__dlpack_device__", [](const DeviceVectors& self) {
        return nb::make_tuple(kCudaDeviceType, self.matrix.ordinal);
      });
}

}  // namespace gnomon::python
