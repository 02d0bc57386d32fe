#include "core/lockable_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "core/errors.h"
#include "core/positional_io.h"

namespace gnomon {
namespace {

constexpr LockRange kWholeFile{0, 0};

struct flock make_lock(LockRange range, short type) {
  struct flock lock{};
  lock.l_type = type;
  lock.l_whence = SEEK_SET;
  lock.l_start = range.offset;
  lock.l_len = range.size;
  return lock;
}

/// Descriptors without locks of their own, whose files others have locked.
class IdleDescriptors {
 public:
  struct Entry {
    int descriptor;
    bool is_writable;
    struct stat status;
  };

  static IdleDescriptors& get_instance() {
    static auto* const instance = new IdleDescriptors;
    return *instance;
  }

  std::optional<Entry> acquire(const struct stat& status) {
    const std::scoped_lock lock(state_->mutex);
    const auto found = std::ranges::find_if(state_->entries, [&](const Entry& entry) {
      return is_same_file(entry.status, status) && entry.status.st_mode == status.st_mode;
    });
    if (found == state_->entries.end()) return std::nullopt;
    const Entry entry = *found;
    state_->entries.erase(found);
    return entry;
  }

  /// Adds `released`, then closes every descriptor whose file has no lock.
  void release(const Entry& released) {
    const std::scoped_lock lock(state_->mutex);
    state_->entries.push_back(released);
    std::erase_if(state_->entries, [](const Entry& entry) {
      struct flock probe = make_lock(kWholeFile, F_WRLCK);
      if (fcntl(entry.descriptor, F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK)
        return false;
      close(entry.descriptor);
      return true;
    });
  }

 private:
  struct State {
    std::mutex mutex;
    std::vector<Entry> entries;
  };

  /// The child must not share an open file description with the parent, which may lock it later.
  void reset_in_child() {
    if (state_->mutex.try_lock()) {
      for (const Entry& entry : state_->entries) close(entry.descriptor);
    }
    state_ = new State;
  }

  State* state_ = new State;
  ForkHandler fork_handler_{[this] { reset_in_child(); }};
};

}  // namespace

std::optional<struct stat> find_status(const std::filesystem::path& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 ? std::optional(status) : std::nullopt;
}

LockableFile::LockableFile(const std::filesystem::path& path, std::optional<mode_t> creation_mode)
    : path_(path) {
  const auto status = find_status(path);
  if (const auto idle = status ? IdleDescriptors::get_instance().acquire(*status) : std::nullopt) {
    descriptor_ = idle->descriptor;
    is_writable_ = idle->is_writable;
  } else {
    constexpr int kFlags = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    descriptor_ = open(path.c_str(), kFlags | O_RDWR | (creation_mode ? O_CREAT : 0),
                       creation_mode.value_or(0));
    is_writable_ = descriptor_ >= 0;
    if (!is_writable_ && status && !S_ISDIR(status->st_mode))
      descriptor_ = open(path.c_str(), kFlags | O_RDONLY);
    if (descriptor_ < 0) throw_file_error("open", path);
    // A program that has closed a standard stream must not print into this file.
    if (descriptor_ <= STDERR_FILENO) {
      const int duplicate = fcntl(descriptor_, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
      close(std::exchange(descriptor_, duplicate));
      if (descriptor_ < 0) throw_file_error("open", path);
    }
  }
  fork_handler_.emplace([this] { close(std::exchange(descriptor_, -1)); });
}

LockableFile::~LockableFile() {
  fork_handler_.reset();
  if (descriptor_ < 0) return;
  unlock(kWholeFile);
  IdleDescriptors::get_instance().release({descriptor_, is_writable_, get_status()});
}

bool LockableFile::try_lock(LockRange range, LockKind kind) const {
  if (kind == LockKind::kExclusive && !is_writable_) return false;
  struct flock lock = make_lock(range, kind == LockKind::kShared ? F_RDLCK : F_WRLCK);
  if (fcntl(descriptor_, F_OFD_SETLK, &lock) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) throw_file_error("lock", path_);
  return false;
}

void LockableFile::unlock(LockRange range) const {
  struct flock lock = make_lock(range, F_UNLCK);
  fcntl(descriptor_, F_OFD_SETLK, &lock);
}

std::optional<LockableFile::Conflict> LockableFile::find_conflict(LockRange range) const {
  struct flock lock = make_lock(range, F_WRLCK);
  if (fcntl(descriptor_, F_OFD_GETLK, &lock) != 0) throw_file_error("lock", path_);
  if (lock.l_type == F_UNLCK) return std::nullopt;
  return Conflict{lock.l_type == F_RDLCK ? LockKind::kShared : LockKind::kExclusive,
                  lock.l_pid != -1};
}

size_t LockableFile::read_at(off_t offset, void* output, size_t size) const {
  return read_fully(descriptor_, path_, offset, static_cast<char*>(output), size);
}

void LockableFile::write_at(off_t offset, std::string_view bytes) const {
  write_fully(descriptor_, path_, offset, bytes);
}

void LockableFile::truncate(off_t size) const {
  if (TEMP_FAILURE_RETRY(ftruncate(descriptor_, size)) != 0) throw_file_error("truncate", path_);
}

struct stat LockableFile::get_status() const {
  struct stat status{};
  fstat(descriptor_, &status);
  return status;
}

bool LockableFile::has_moved() const {
  const auto status = find_status(path_);
  return !status || !is_same_file(*status, get_status());
}

void LockableFile::copy_permissions(const struct stat& source) const {
  fchmod(descriptor_, source.st_mode & 0777);
  if (geteuid() == 0) std::ignore = fchown(descriptor_, source.st_uid, source.st_gid);
}

}  // namespace gnomon
