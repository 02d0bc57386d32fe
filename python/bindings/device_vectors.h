#pragma once

#include "convert.h"
#include "gnomon/device_matrix.h"

namespace gnomon::python {

/// Embeddings in GPU memory, exported through DLPack.
struct DeviceVectors {
  DeviceMatrix matrix;
  bool is_vector;
};

/// A vector or matrix on a GPU, imported through DLPack.
struct DeviceMatrixArgument {
  /// Returns nullopt if `values` is not a CUDA array.
  static std::optional<DeviceMatrixArgument> try_import(nb::handle values, const char* name);

  nb::ndarray<nb::ro> owner;
  DeviceMatrixView view;
  bool is_vector;
};

}  // namespace gnomon::python
