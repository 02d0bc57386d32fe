#include "formats/safetensors_writer.h"

#include <array>
#include <cstdint>
#include <functional>
#include <numeric>

#include "core/arithmetic.h"
#include "core/bytes.h"
#include "formats/json_writer.h"

namespace gnomon {

std::string build_safetensors_header(std::span<TensorSpec> tensors,
                                     const std::map<std::string, std::string>& metadata) {
  std::string header;
  JsonWriter writer(header, JsonWriter::Style::kSpaced);
  writer.begin_object().write_key("__metadata__").begin_object();
  for (const auto& [key, value] : metadata) writer.write_member(key, value);
  writer.end_object();
  size_t data_size = 0;
  for (auto& [name, dtype, shape, offset] : tensors) {
    const size_t element_size = std::stoul(std::string(dtype.substr(1))) / 8;
    offset = data_size;
    data_size += std::accumulate(shape.begin(), shape.end(), element_size, std::multiplies());
    writer.write_key(name).begin_object().write_member("dtype", dtype);
    writer.write_key("shape").write_array(shape);
    writer.write_key("data_offsets").write_array(std::array{offset, data_size}).end_object();
  }
  writer.end_object();
  const std::array<uint64_t, 1> json_size = {round_up(header.size() + sizeof(uint64_t), 64) -
                                             sizeof(uint64_t)};
  header.resize(json_size[0], ' ');
  header.insert(0, view_bytes(json_size));
  for (TensorSpec& tensor : tensors) tensor.offset += header.size();
  return header;
}

}  // namespace gnomon
