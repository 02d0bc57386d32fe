#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/fork.h"

namespace gnomon {

struct LockRange {
  off_t offset;
  off_t size = 1;
};

/// A file with open-file-description (OFD) byte-range locks. They conflict with POSIX locks and
/// with the locks of other LockableFile objects, also within one process, and closing another
/// descriptor of the file does not release them. A forked child inherits neither the locks nor the
/// descriptor.
///
/// Closing a descriptor would release the POSIX locks of another library in this process, such as
/// Python's sqlite3. While the file has any lock, the descriptor is therefore kept for reuse.
class LockableFile {
 public:
  enum class LockKind { kShared, kExclusive };
  struct Conflict {
    LockKind kind;
    /// False for an OFD lock.
    bool is_posix_lock;
  };

  /// Opens `path` for writing if that is permitted, and else for reading. With `creation_mode`, a
  /// missing file is created.
  explicit LockableFile(const std::filesystem::path& path,
                        std::optional<mode_t> creation_mode = {});
  LockableFile(const LockableFile&) = delete;
  ~LockableFile();

  /// Also converts a lock that this object holds. A read-only file gets no exclusive lock.
  bool try_lock(LockRange range, LockKind kind) const;
  void unlock(LockRange range) const;
  /// Returns one of the locks that others hold in `range`.
  std::optional<Conflict> find_conflict(LockRange range) const;

  /// Returns the number of bytes read, which is below `size` only at the end of the file.
  size_t read_at(off_t offset, void* output, size_t size) const;
  void write_at(off_t offset, std::string_view bytes) const;
  void truncate(off_t size) const;
  struct stat get_status() const;
  /// Whether the path no longer refers to this file.
  bool has_moved() const;
  /// Copies the mode, and for the superuser the owner, where that is permitted.
  void copy_permissions(const struct stat& source) const;

  int descriptor() const { return descriptor_; }
  bool is_writable() const { return is_writable_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  bool is_writable_ = true;
  std::optional<ForkHandler> fork_handler_;
};

/// Returns nullopt if `stat` fails.
std::optional<struct stat> find_status(const std::filesystem::path& path);

inline bool is_same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

}  // namespace gnomon
