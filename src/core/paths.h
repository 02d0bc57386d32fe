#pragma once

#include <filesystem>
#include <string>

namespace gnomon {

/// Whether `path` is `directory` or lies below it. The test is lexical, so both must be absolute
/// and normalized, without a trailing separator.
inline bool is_within(const std::filesystem::path& path, const std::filesystem::path& directory) {
  const std::string& prefix = directory.native();
  return path.native().starts_with(prefix) &&
         (prefix == "/" || path.native().size() == prefix.size() ||
          path.native()[prefix.size()] == '/');
}

}  // namespace gnomon
