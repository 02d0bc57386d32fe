#include "encoder/cpu/row_chunk.h"

#include <algorithm>

#include "core/parallel.h"

namespace gnomon::encoder::cpu {
namespace {

float* reserve_floats(AlignedArray<float>& array, size_t size) {
  if (array.data() == nullptr || array.size() < size) array = AlignedArray<float>(size);
  return array.data();
}

}  // namespace

void RowChunk::reset(size_t row_count, size_t thread_count) {
  row_count_ = row_count;
  thread_count_ = thread_count;
  if (row_count <= row_capacity_) return;
  inputs_.clear();
  pending_panel_counts_ = AlignedArray<std::atomic<size_t>>(ceil_div(row_count, kBlockRows));
  row_capacity_ = round_up(row_count, kBlockRows);
}

GemmInput& RowChunk::get_input(const Linear& linear) {
  const size_t size = linear.get_input_size();
  return inputs_.try_emplace(size, precision_, row_capacity_, size).first->second;
}

float* RowChunk::reserve_rows(size_t padded_size) {
  return reserve_floats(rows_, row_capacity_ * padded_size);
}

void RowChunk::store_inputs(const Linear& linear, LoadRow load_row) {
  constexpr size_t kRowsPerTask = 32;
  GemmInput& input = get_input(linear);
  const size_t size = linear.get_input_size();
  parallel_for_blocks(row_count_, kRowsPerTask, thread_count_, [&](IndexRange rows, size_t) {
    thread_local AlignedArray<float> scratch_array;
    float* scratch = reserve_floats(scratch_array, size);
    std::fill(scratch + size - get_padded_size(1), scratch + size, 0.0F);
    for (size_t row = rows.begin; row < rows.end; ++row)
      linear.store_input_row(input, row, load_row(row, scratch));
  });
}

void RowChunk::apply_linear(const Linear& linear, Epilogue epilogue, float* output) {
  const GemmInput& input = get_input(linear);
  const size_t block_count = ceil_div(row_count_, kBlockRows);
  const size_t panel_count = linear.get_panel_count();
  const size_t stride = linear.get_output_stride();
  // A single thread finishes each block before the next, so it reuses one cached output block.
  const bool reuses_block = output == nullptr && thread_count_ == 1;
  if (output == nullptr)
    output = reserve_floats(gemm_output_, (reuses_block ? kBlockRows : row_capacity_) * stride);
  for (size_t block = 0; block < block_count; ++block) pending_panel_counts_[block] = panel_count;
  parallel_for(block_count * panel_count, thread_count_, [&](size_t task, size_t /*worker*/) {
    const size_t block = task / panel_count;
    const size_t first_row = block * kBlockRows;
    const size_t row_count = std::min(kBlockRows, row_count_ - first_row);
    float* block_output = output + (reuses_block ? 0 : first_row * stride);
    linear.multiply(input, first_row, row_count, task % panel_count, block_output);
    if (--pending_panel_counts_[block] > 0) return;
    for (size_t i = 0; i < row_count; ++i) epilogue(first_row + i, block_output + i * stride);
  });
}

}  // namespace gnomon::encoder::cpu
