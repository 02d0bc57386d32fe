#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gil.h"
#include "gnomon/matrix.h"
#include "texts.h"

namespace gnomon::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

void bind_tokenizer(nb::module_& module);
void bind_embedder(nb::module_& module);
void bind_reranker(nb::module_& module);
void bind_index(nb::module_& module);
void bind_kmeans(nb::module_& module);
void bind_device_vectors(nb::module_& module);
void bind_collection_results(nb::module_& module);
void bind_collection(nb::module_& module);
void bind_npy(nb::module_& module);

/// A real-valued array-like of shape `[row_count, dimension]`, or `[dimension]` for one row, or a
/// column with one vector per row. It is copied unless it is C-contiguous float32. In this header,
/// `name` is the parameter name for error messages.
class MatrixArgument {
 public:
  MatrixArgument() = default;
  MatrixArgument(nb::handle values, const char* name);
  operator MatrixView() const {
    return MatrixView::with_shape({array_.data(), array_.size()},
                                  {array_.shape_ptr(), array_.shape_ptr() + array_.ndim()});
  }
  bool is_vector() const { return array_.ndim() == 1; }

 private:
  nb::ndarray<const float, nb::c_contig> array_;
};

void require_vector_or_matrix(size_t axis_count, const char* name);

/// Converts an integer scalar or 1-D array-like.
nb::ndarray<const int64_t, nb::c_contig> to_int64_array(nb::handle values, const char* name);

/// An int32 copy of an integer or boolean array-like of any rank, row-major.
struct Int32Array {
  Int32Array(nb::handle input, const char* name);
  std::vector<int32_t> values;
  std::vector<size_t> shape;
};

std::filesystem::path to_path(nb::handle value);

/// Rejects a negative `value`. Unlike nanobind's conversion, the error names the parameter.
size_t to_count(int64_t value, const char* name);
std::optional<size_t> to_count(std::optional<int64_t> value, const char* name);

/// Returns a row-major NumPy view of `data`, which `owner` keeps alive. Read-only if T is const.
template <class T>
nb::object wrap_as_numpy(std::shared_ptr<const void> owner, T* data, std::span<const size_t> shape);

/// Moves `matrix` into a NumPy array without a copy. `as_vector` drops the row axis.
nb::object to_numpy(Matrix matrix, bool as_vector);

}  // namespace gnomon::python
