#include "extractors/pdf/file_source.h"

#include <algorithm>
#include <cstring>

#include "extractors/pdf/stream_verification.h"
#include "extractors/resource_limits.h"

namespace gnomon::extractors::pdf {
namespace {

/// Repairing the cross-reference table reads the file again. Further reads are not progress.
constexpr size_t kMaxReadPassCount = 3;

}  // namespace

FileSource::FileSource(std::string_view bytes)
    : bytes_(bytes),
      file_access_{
          bytes.size(),
          [](void* self, unsigned long offset, unsigned char* output, unsigned long size) -> int {
            return static_cast<FileSource*>(self)->read_block(offset, output, size);
          },
          this},
      remaining_progress_size_(kMaxReadPassCount * bytes.size()) {}

bool FileSource::read_block(size_t offset, unsigned char* output, size_t size) {
  if (offset > bytes_.size() || size > bytes_.size() - offset) return false;
  std::memcpy(output, bytes_.data() + offset, size);
  const size_t progress_size = std::min(size, remaining_progress_size_);
  remaining_progress_size_ -= progress_size;
  report_progress(progress_size);
  if (verifies_streams_) has_read_corrupt_stream_ |= is_corrupt_text_stream(bytes_, offset, size);
  return true;
}

}  // namespace gnomon::extractors::pdf
