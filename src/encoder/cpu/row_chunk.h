#pragma once

#include <atomic>
#include <map>

#include "core/function_ref.h"
#include "encoder/cpu/linear.h"

namespace gnomon::encoder::cpu {

/// Runs linear layers on a chunk of rows, and owns their scratch memory. Each GEMM's epilogue runs
/// on a block of rows while that block is in cache.
class RowChunk {
 public:
  /// Returns the values of a row, which are padded. It can use `scratch`, a zero-padded array of
  /// the same size.
  using LoadRow = FunctionRef<const float*(size_t row, float* scratch)>;
  using Epilogue = FunctionRef<void(size_t row, float* values)>;

  explicit RowChunk(Precision precision) : precision_(precision) {}

  /// Starts a chunk. The threads share each of its operations.
  void reset(size_t row_count, size_t thread_count);

  size_t get_thread_count() const { return thread_count_; }

  /// Fills the input of `linear`.
  void store_inputs(const Linear& linear, LoadRow load_row);
  /// Multiplies the stored input. `output` is [round_up(row_count, 32),
  /// linear.get_output_stride()], or null for scratch memory.
  void apply_linear(const Linear& linear, Epilogue epilogue, float* output = nullptr);
  /// The input of `linear`, for the epilogue of the layer before it to fill.
  GemmInput& get_input(const Linear& linear);
  /// Returns scratch memory of [row_count, padded_size], which the other methods do not use.
  float* reserve_rows(size_t padded_size);

 private:
  Precision precision_;
  size_t row_count_ = 0;
  size_t row_capacity_ = 0;
  size_t thread_count_ = 1;
  /// By column count.
  std::map<size_t, GemmInput> inputs_;
  AlignedArray<float> gemm_output_;
  AlignedArray<float> rows_;
  /// For each block of rows, the number of panels that are not yet computed.
  AlignedArray<std::atomic<size_t>> pending_panel_counts_;
};

}  // namespace gnomon::encoder::cpu
