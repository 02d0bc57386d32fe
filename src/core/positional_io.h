#pragma once

#include <cstddef>
#include <filesystem>
#include <string_view>

/// `pread` and `pwrite`, repeated after a partial transfer. A FileError names `path`.
namespace gnomon {

/// Returns the number of bytes read, which is below `size` only at the end of the file.
size_t read_fully(int descriptor, const std::filesystem::path& path, size_t offset, char* output,
                  size_t size);
void write_fully(int descriptor, const std::filesystem::path& path, size_t offset,
                 std::string_view bytes);

}  // namespace gnomon
