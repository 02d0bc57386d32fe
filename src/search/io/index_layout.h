#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/files.h"
#include "formats/safetensors_header.h"
#include "search/io/index_format.h"

namespace gnomon::search {

/// File offsets of one segment's quantized vectors.
struct QuantizedLayout {
  size_t codes_offset;
  size_t factors_offset;
  size_t centroid_offset;
  size_t checksum_offset;
};

/// File offsets of one segment's arrays.
struct SegmentLayout {
  format::SegmentRecord record;
  size_t record_offset;
  size_t vectors_offset;
  size_t ids_offset;
  size_t row_checksums_offset;
  /// Empty if the file has no quantized vectors of version format::kQuantizationVersion.
  std::optional<QuantizedLayout> quantized;
};

/// The arrays that a segment's checksum covers.
struct SegmentKeys {
  std::vector<RowId> ids;
  std::vector<uint32_t> row_checksums;
};

/// An open index file with a verified header and segment table. Reads use pread, so they are
/// thread-safe, and throw CorruptIndexError on an I/O error or a truncated file.
struct IndexLayout {
  /// `flags` are those of open(2).
  IndexLayout(const std::filesystem::path& path, int flags);

  template <class T>
  void read_array(size_t offset, std::span<T> output) const {
    read_bytes(offset, reinterpret_cast<char*>(output.data()), output.size_bytes());
  }
  /// Verifies the arrays against `segment.record.checksum`.
  SegmentKeys read_keys(const SegmentLayout& segment) const;
  [[noreturn]] void throw_corrupt(std::string_view reason) const;

  File file;
  SafetensorsHeader header;
  /// Its `views` are empty.
  IndexSnapshot snapshot{};
  std::vector<SegmentLayout> segments;

 private:
  void read_bytes(size_t offset, char* output, size_t size) const;
  /// Returns the byte range of `tensor`, whose size must be a multiple of `element_size`.
  ByteRange require_tensor(std::string_view tensor, size_t element_size) const;
  void read_metadata();
  void locate_segments();
  void locate_quantized_vectors();
};

}  // namespace gnomon::search
