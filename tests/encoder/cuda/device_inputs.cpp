#include "encoder/cuda/device_inputs.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "encoder/cuda/weights.h"

namespace gnomon::encoder::test {

Tensor view_as_tensor(const Floats& values, size_t column_count) {
  return {reinterpret_cast<const char*>(values.data()), DataType::kF32,
          values.size() / column_count, column_count};
}

DeviceRows::DeviceRows(Precision precision, const Floats& values, size_t column_count)
    : precision_(precision),
      row_count_(values.size() / column_count),
      column_count_(column_count),
      storage_(
          gpu::WeightUploader(precision, 1).upload_table(view_as_tensor(values, column_count))) {}

gpu::Rows DeviceRows::get_rows(size_t first_row) const {
  const int stride = gpu::pad_column_count(column_count_);
  return {storage_.data() + first_row * stride * get_element_size(gpu::get_data_type(precision_)),
          stride};
}

Floats DeviceRows::download(const cuda::Stream& stream) const {
  const DataType type = gpu::get_data_type(precision_);
  const size_t row_bytes = get_rows().stride * get_element_size(type);
  std::vector<char> bytes(row_count_ * row_bytes);
  stream.copy(storage_.data(), bytes.size(), bytes.data());
  stream.synchronize();
  Floats values(row_count_ * column_count_);
  for (size_t row = 0; row < row_count_; ++row)
    convert_to_f32(&bytes[row * row_bytes], type, {&values[row * column_count_], column_count_});
  return values;
}

std::vector<gpu::QueryTile> make_query_tiles(const std::vector<size_t>& sequence_lengths,
                                             int tile_size) {
  std::vector<gpu::QueryTile> tiles;
  for (int first_row = 0, index = 0; const size_t size : sequence_lengths) {
    const auto length = static_cast<int>(size);
    for (int query = 0; query < std::max(length, 1); query += tile_size)
      tiles.push_back({first_row, length, query, index});
    first_row += length;
    ++index;
  }
  return tiles;
}

Floats run_cuda_attention(Precision precision, const AttentionInput& input, int tile_size) {
  constexpr size_t kMargin = gpu::kQueryTileSize;
  const gpu::QkvLayout layout =
      gpu::get_qkv_layout({input.head_count, input.head_count, input.head_dim});
  const size_t token_count = count_tokens(input.sequence_lengths);
  const size_t column_count = layout.get_column_count();
  const size_t size = input.hidden_size();
  const auto get_index = [&](size_t token, size_t part, size_t i) {
    return (kMargin + token) * column_count + part * layout.key_offset +
           i / input.head_dim * layout.head_dim + i % input.head_dim;
  };
  Floats qkv((token_count + 2 * kMargin) * column_count);
  for (size_t i = 0; i < input.qkv.size(); ++i)
    qkv[get_index(i / size / 3, i / size % 3, i % size)] = input.qkv[i];
  Floats bias(input.bias.size() + 2 * kMargin);
  std::ranges::copy(input.bias, &bias[kMargin]);
  const auto host_tiles = make_query_tiles(input.sequence_lengths, tile_size);

  const DeviceRows rows(precision, qkv, column_count);
  const auto device_bias = upload_vector(bias);
  const auto tiles = upload_vector(host_tiles);
  const auto schedule = upload_vector<gpu::TileSchedule>({{static_cast<int>(host_tiles.size())}});
  const cuda::Stream stream;
  const cuda::DeviceProperties properties(cuda::get_current_ordinal());
  gpu::launch_attention(
      {precision, static_cast<int>(token_count), properties, stream},
      {.qkv = rows.get_rows(kMargin),
       .layout = layout,
       .tiles = {schedule.data(), tiles.data(), tile_size},
       .head_count = static_cast<int>(input.head_count),
       .group_size = 1,
       .scale = 1 / std::sqrt(static_cast<float>(input.head_dim)),
       .bias = input.bias.empty() ? nullptr : device_bias.data() + kMargin + input.max_distance,
       .bias_stride = static_cast<int>(2 * input.max_distance)});
  gpu::TileSchedule final_schedule{};
  stream.copy(schedule.data(), 1, &final_schedule);
  qkv = rows.download(stream);
  EXPECT_EQ(final_schedule.work_counter, 0U) << "the next launch requires work_counter = 0";
  Floats output(token_count * size);
  for (size_t i = 0; i < output.size(); ++i) output[i] = qkv[get_index(i / size, 0, i % size)];
  return output;
}

}  // namespace gnomon::encoder::test
