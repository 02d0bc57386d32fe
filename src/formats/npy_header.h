#pragma once

#include <string_view>
#include <vector>

#include "core/function_ref.h"
#include "formats/tensor.h"

namespace gnomon {

/// Reads `size` bytes into `output`, or fewer at the end of the input. Returns the byte count.
using ReadBytes = FunctionRef<size_t(char* output, size_t size)>;

struct NpyHeader {
  /// Consumes the input up to `data_offset`. `name` prefixes every error message.
  NpyHeader(ReadBytes read, std::string_view name);

  /// Throws FormatError if `input_size` bytes cannot hold the header and the array.
  void check_input_size(size_t input_size, std::string_view name) const;

  DataType type = DataType::kF32;
  bool is_big_endian = false;
  bool is_column_major = false;
  std::vector<size_t> shape;
  size_t element_count = 1;
  size_t data_offset = 0;
};

}  // namespace gnomon
