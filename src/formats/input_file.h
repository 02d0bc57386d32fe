#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "core/buffer.h"

namespace gnomon {

/// Reads a file or pipe in chunks, and decompresses it if it starts with the gzip signature.
class InputFile {
 public:
  /// The expansion limit: each `kGzipChunkSize` bytes of compressed data may give at most
  /// `kMaxInflatedChunkSize` bytes. A chunk is checked before any of it is returned, and the total
  /// size is not limited.
  static constexpr size_t kGzipChunkSize = size_t{256} << 10;
  static constexpr size_t kMaxInflatedChunkSize = size_t{32} << 20;

  /// The path "-" is standard input.
  explicit InputFile(const std::filesystem::path& path);
  /// Takes ownership of `descriptor`. `path` is used only in error messages.
  InputFile(int descriptor, const std::filesystem::path& path);
  ~InputFile();

  /// Appends the next chunk to `output`, or returns false at the end. Uncompressed data from a pipe
  /// is returned as it arrives, but the first chunk is never part of a byte order mark. Throws
  /// FormatError for gzip data that is truncated, corrupt or over the expansion limit.
  bool read_chunk(Buffer<char>& output);

  const std::string& name() const { return name_; }
  /// The bytes read so far, before decompression.
  size_t read_size() const { return read_size_; }

 private:
  struct Inflater;

  bool read_bytes(Buffer<char>& output, size_t max_size);
  bool read_first_chunk(Buffer<char>& output);
  void inflate_chunk(Buffer<char>& output);

  int descriptor_;
  std::string name_;
  size_t read_size_ = 0;
  bool is_at_end_ = false;
  std::unique_ptr<Inflater> inflater_;
};

}  // namespace gnomon
