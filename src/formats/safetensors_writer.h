#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon {

/// Describes a tensor to write.
struct TensorSpec {
  std::string_view name;
  /// One letter and the bit width, such as "F32".
  std::string_view dtype;
  std::vector<size_t> shape;
  /// The byte offset from the start of the file.
  size_t offset = 0;
};

/// Assigns consecutive offsets to `tensors`, and returns the header that precedes their data,
/// padded to a multiple of 64 bytes.
std::string build_safetensors_header(std::span<TensorSpec> tensors,
                                     const std::map<std::string, std::string>& metadata);

}  // namespace gnomon
