#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.h"

namespace gnomon {

/// The header of one safetensors file.
struct SafetensorsHeader {
  struct Entry {
    std::string dtype;
    std::vector<size_t> shape;
    /// Relative to the start of the file.
    ByteRange range;
  };

  /// Throws FormatError if the header is invalid or a tensor extends past the end of `file`.
  explicit SafetensorsHeader(const File& file);

  /// Empty if `key` is missing.
  std::string_view get_metadata(std::string_view key) const;

  /// The file's content before the tensor data: the length prefix and the JSON text.
  std::string bytes;
  std::map<std::string, Entry, std::less<>> entries;
  std::map<std::string, std::string, std::less<>> metadata;
};

}  // namespace gnomon
