#pragma once

#include "encoder/cuda/weight_uploader.h"
#include "encoder/kernel_inputs.h"

/// Test inputs on the current device, in the layouts of MicroBatch and DeviceWeights. Every upload
/// and download synchronizes.
namespace gnomon::encoder::test {

/// Returns a view of `values`, [any, column_count].
Tensor view_as_tensor(const Floats& values, size_t column_count);

template <class T>
cuda::DeviceArray<T> upload_vector(const std::vector<T>& values) {
  const cuda::Stream stream;
  cuda::DeviceArray<T> array;
  stream.upload<T>(values, array);
  stream.synchronize();
  return array;
}

/// A matrix with padded rows.
class DeviceRows {
 public:
  /// `values` is [any, column_count].
  DeviceRows(Precision precision, const Floats& values, size_t column_count);

  gpu::Rows get_rows(size_t first_row = 0) const;
  /// Returns the values without their padding, after the work on `stream`.
  Floats download(const cuda::Stream& stream) const;

 private:
  Precision precision_;
  size_t row_count_;
  size_t column_count_;
  cuda::DeviceArray<char> storage_;
};

std::vector<gpu::QueryTile> make_query_tiles(const std::vector<size_t>& sequence_lengths,
                                             int tile_size);

/// Returns [token_count, head_count, head_dim]. `tile_size` selects the kernel.
Floats run_cuda_attention(Precision precision, const AttentionInput& input, int tile_size);

}  // namespace gnomon::encoder::test
