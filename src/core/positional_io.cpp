#include "core/positional_io.h"

#include <unistd.h>

#include "core/errors.h"

namespace gnomon {

size_t read_fully(int descriptor, const std::filesystem::path& path, size_t offset, char* output,
                  size_t size) {
  size_t transferred_size = 0;
  while (transferred_size < size) {
    const ssize_t result =
        TEMP_FAILURE_RETRY(pread(descriptor, output + transferred_size, size - transferred_size,
                                 static_cast<off_t>(offset + transferred_size)));
    if (result < 0) throw_file_error("read", path);
    if (result == 0) break;
    transferred_size += static_cast<size_t>(result);
  }
  return transferred_size;
}

void write_fully(int descriptor, const std::filesystem::path& path, size_t offset,
                 std::string_view bytes) {
  for (size_t transferred_size = 0; transferred_size < bytes.size();) {
    const ssize_t result = TEMP_FAILURE_RETRY(
        pwrite(descriptor, bytes.data() + transferred_size, bytes.size() - transferred_size,
               static_cast<off_t>(offset + transferred_size)));
    if (result < 0) throw_file_error("write", path);
    transferred_size += static_cast<size_t>(result);
  }
}

}  // namespace gnomon
