#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace gnomon {

struct ByteRange {
  size_t offset = 0;
  size_t size = 0;
};

/// An open file descriptor. Its errors name the path.
class File {
 public:
  File(std::filesystem::path path, int flags, int mode = 0666);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }
  /// Reads up to `size` bytes; fewer only at the end of the file.
  size_t read(char* output, size_t size) const;
  /// As `read`, from `offset`. Thread-safe, and does not move the file position.
  size_t read_at(size_t offset, char* output, size_t size) const;
  void write_at(size_t offset, std::string_view bytes) const;
  /// Throws FileError unless this is a regular file.
  size_t get_size() const;

 private:
  std::filesystem::path path_;
  int descriptor_;
};

/// A whole file, mapped read-only. Copies share the mapping. A write to the file changes the bytes,
/// and truncation raises SIGBUS, so use it only where the caller has asked for a mapping.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  std::string_view bytes() const { return {data_.get(), size_}; }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

/// Writes a temporary file, which replaces `path` on `commit`. After an error, a crash or a full
/// disk, `path` is either the old file or the new one.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  size_t size() const { return size_; }
  void append(std::string_view bytes);
  void overwrite(size_t offset, std::string_view bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_path_;
  int descriptor_ = -1;
  size_t size_ = 0;
};

/// Reads a regular file, or its first `max_size` bytes.
std::string read_file(const std::filesystem::path& path, size_t max_size = SIZE_MAX);
void make_directories(const std::filesystem::path& path);
/// Both follow symbolic links, and return false if `stat` fails.
bool is_file(const std::filesystem::path& path);
bool directory_exists(const std::filesystem::path& path);

}  // namespace gnomon
