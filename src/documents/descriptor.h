#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <utility>

#include "core/errors.h"

namespace gnomon::documents {

/// Flags that open a file for reading without blocking, even if it turns out to be a FIFO.
inline constexpr int kNonBlockingRead = O_RDONLY | O_NONBLOCK | O_NOCTTY;

/// An owned file descriptor, opened relative to a directory descriptor or to AT_FDCWD.
class Descriptor {
 public:
  /// On failure is_open() is false and errno holds the error.
  Descriptor(int directory, const char* name, int flags)
      : value_(openat(directory, name, flags | O_CLOEXEC)) {}
  /// Takes ownership of `value`.
  explicit Descriptor(int value) : value_(value) {}
  Descriptor(Descriptor&& other) noexcept : value_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(value_);
  }

  bool is_open() const { return value_ >= 0; }
  int get() const { return value_; }
  int release() { return std::exchange(value_, -1); }

  /// `path` is used only in the error message.
  struct stat get_status(const std::filesystem::path& path) const {
    struct stat status{};
    if (fstat(value_, &status) != 0) throw_file_error("read", path);
    return status;
  }

 private:
  int value_;
};

}  // namespace gnomon::documents
