#include "core/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include "core/cancellation.h"
#include "core/errors.h"
#include "core/memory.h"
#include "core/positional_io.h"

namespace gnomon {

namespace fs = std::filesystem;

File::File(fs::path path, int flags, int mode)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_ < 0) throw_file_error("open", path_);
}

File::~File() { close(descriptor_); }

size_t File::read(char* output, size_t size) const {
  size_t transferred_size = 0;
  while (transferred_size < size) {
    check_cancellation();
    const ssize_t read_size =
        TEMP_FAILURE_RETRY(::read(descriptor_, output + transferred_size, size - transferred_size));
    if (read_size < 0) throw_file_error("read", path_);
    if (read_size == 0) break;
    transferred_size += static_cast<size_t>(read_size);
  }
  return transferred_size;
}

size_t File::read_at(size_t offset, char* output, size_t size) const {
  return read_fully(descriptor_, path_, offset, output, size);
}

void File::write_at(size_t offset, std::string_view bytes) const {
  write_fully(descriptor_, path_, offset, bytes);
}

size_t File::get_size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) throw_file_error("read", path_);
  if (S_ISREG(status.st_mode)) return static_cast<size_t>(status.st_size);
  throw_file_error("read", path_,
                   std::make_error_code(S_ISDIR(status.st_mode) ? std::errc::is_a_directory
                                                                : std::errc::not_supported));
}

MappedFile::MappedFile(const fs::path& path) {
  const File file(path, O_RDONLY);
  size_ = file.get_size();
  if (size_ == 0) return;
  void* mapped = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (mapped == MAP_FAILED) throw_file_error("map", path);
  data_ = {static_cast<char*>(mapped), [size = size_](char* data) { munmap(data, size); }};
}

AtomicFile::AtomicFile(const fs::path& path) {
  // Write through a symbolic link, and never rename over a device or a directory.
  std::error_code error;
  path_ = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw_file_error("write", path, error);
  struct stat existing_status{};
  const bool exists = stat(path_.c_str(), &existing_status) == 0;
  if (exists && !S_ISREG(existing_status.st_mode)) {
    throw_error<InvalidArgument>("cannot write {}: it is not a regular file", path.native());
  }
  const mode_t mode = exists ? existing_status.st_mode & 0777 : 0666;
  // An O_TMPFILE file is deleted even if the process is killed. Some file systems lack the flag.
  descriptor_ = open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  temporary_path_ = fmt::format("{}.{:08x}.incomplete", path_.native(), std::random_device()());
  if (descriptor_ < 0) {
    descriptor_ = open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
  }
  if (descriptor_ < 0) throw_file_error("write", path);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  unlink(temporary_path_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  overwrite(size_, bytes);
  size_ += bytes.size();
}

void AtomicFile::overwrite(size_t offset, std::string_view bytes) {
  constexpr size_t kChunkSize = size_t{16} << 20;
  for (size_t transferred_size = 0; transferred_size < bytes.size();
       transferred_size += kChunkSize) {
    check_cancellation();
    const std::string_view chunk = bytes.substr(transferred_size, kChunkSize);
    write_fully(descriptor_, path_, offset + transferred_size, chunk);
    // Start writeback now, so that the final fsync has less to wait for.
    if (chunk.size() >= size_t{1} << 20) {
      sync_file_range(descriptor_, static_cast<off_t>(offset + transferred_size),
                      static_cast<off_t>(chunk.size()), SYNC_FILE_RANGE_WRITE);
    }
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0) throw_file_error("write", path_);
  const std::string descriptor_path = fmt::format("/proc/self/fd/{}", descriptor_);
  const bool is_linked =
      is_file(temporary_path_) || linkat(AT_FDCWD, descriptor_path.c_str(), AT_FDCWD,
                                         temporary_path_.c_str(), AT_SYMLINK_FOLLOW) == 0;
  if (!is_linked || rename(temporary_path_.c_str(), path_.c_str()) != 0)
    throw_file_error("write", path_);
  const File directory(path_.parent_path(), O_RDONLY | O_DIRECTORY);
  if (fsync(directory.descriptor()) != 0 && errno != EINVAL)
    throw_file_error("write", directory.path());
}

std::string read_file(const fs::path& path, size_t max_size) {
  const File file(path, O_RDONLY);
  const size_t size = std::min(file.get_size(), max_size);
  std::string content;
  content.reserve(size);
  advise_huge_pages(content.data(), size);
  content.resize(size);
  content.resize(file.read(content.data(), size));
  return content;
}

void make_directories(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw_file_error("create", path, error);
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool directory_exists(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

}  // namespace gnomon
