// Implements the main database file and its -shm file. Journals, write-ahead logs and temporary
// files have no locks, and go to the default VFS.

#include "formats/sqlite_vfs.h"

#include <fcntl.h>
#include <pthread.h>
#include <sqlite3.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "core/errors.h"

namespace gnomon::sqlite {
namespace {

using enum LockableFile::LockKind;

/// One connection's mapping of the WAL index.
class SharedMemory {
 public:
  explicit SharedMemory(const LockableFile& database)
      : file_(database.path().native() + "-shm", 0600) {
    file_.copy_permissions(database.get_status());
  }
  SharedMemory(const SharedMemory&) = delete;
  ~SharedMemory() {
    for (const std::span<char> mapping : mappings_) munmap(mapping.data(), mapping.size());
  }

  int map_region(size_t region_index, size_t region_size, bool extend, void volatile** output) {
    *output = nullptr;
    if (const int status = attach(); status != SQLITE_OK) return status;
    const int success_status = file_.is_writable() ? SQLITE_OK : SQLITE_READONLY;
    const auto required_size = static_cast<off_t>((region_index + 1) * region_size);
    if (region_index >= mappings_.size() && file_.get_status().st_size < required_size) {
      if (!extend) return success_status;
      // Allocating the blocks turns a full disk into an error instead of SIGBUS.
      if (const int error = posix_fallocate(file_.descriptor(), 0, required_size); error != 0)
        throw_file_error("extend", file_.path(), {error, std::generic_category()});
    }
    while (mappings_.size() <= region_index) {
      const size_t offset = mappings_.size() * region_size;
      const size_t padding = offset % getpagesize();
      void* address =
          mmap(nullptr, padding + region_size, PROT_READ | (file_.is_writable() ? PROT_WRITE : 0),
               MAP_SHARED, file_.descriptor(), static_cast<off_t>(offset - padding));
      if (address == MAP_FAILED) throw_file_error("map", file_.path());
      // An inherited mapping would keep the locks alive after the parent has exited.
      madvise(address, padding + region_size, MADV_DONTFORK);
      mappings_.emplace_back(static_cast<char*>(address), padding + region_size);
    }
    *output = mappings_[region_index].last(region_size).data();
    return success_status;
  }

  const LockableFile& file() const { return file_; }

 private:
  /// The first connection to attach discards the content, which may be stale after a crash.
  int attach() {
    if (is_attached_) return SQLITE_OK;
    const auto conflict = file_.find_conflict(kWalAttachmentByte);
    if (conflict && conflict->kind == kExclusive) return SQLITE_BUSY;
    if (!conflict) {
      if (!file_.is_writable()) return SQLITE_READONLY_CANTINIT;
      if (!file_.try_lock(kWalAttachmentByte, kExclusive)) return SQLITE_BUSY;
      // ext4 flushes a file on close after a truncation to 0 bytes.
      file_.truncate(1);
    }
    is_attached_ = file_.try_lock(kWalAttachmentByte, kShared);
    return is_attached_ ? SQLITE_OK : SQLITE_BUSY;
  }

  LockableFile file_;
  bool is_attached_ = false;
  std::vector<std::span<char>> mappings_;
};

/// Zeroes the space between the cell pointers and the cells, if `page` is a B-tree page with keys
/// or rows. `page_number` counts from 1.
void zero_unallocated_space(std::span<unsigned char> page, size_t page_number) {
  constexpr unsigned char kInteriorIndex = 2, kLeafIndex = 10, kLeafTable = 13;
  const unsigned char type = page[0];
  // The first byte of a pointer-map page can also be 2. One that falls on the lock page is stored
  // after it.
  const bool may_be_pointer_map = (page_number - 2) % (page.size() / 5 + 1) == 0 ||
                                  page_number == kPendingByte.offset / page.size() + 2;
  if (may_be_pointer_map || (type != kInteriorIndex && type != kLeafIndex && type != kLeafTable))
    return;
  const auto read_u16 = [&](size_t offset) { return size_t{page[offset]} << 8 | page[offset + 1]; };
  const size_t start = (type == kInteriorIndex ? 12 : 8) + 2 * read_u16(3);
  const size_t end = read_u16(5);
  if (start < end && end <= page.size()) std::ranges::fill(page.subspan(start, end - start), 0);
}

struct DatabaseFile {
  DatabaseFile(const char* path, bool create)
      : file(path, create ? std::optional<mode_t>(0600) : std::nullopt) {}

  int write(std::string_view bytes, off_t offset) {
    // Overflow and freelist pages start with a page number. Below this count, its first byte is
    // not a B-tree page type.
    constexpr off_t kMaxPageCount = off_t{1} << 24;
    if (offset > 0 && file.get_status().st_size < kMaxPageCount * std::ssize(bytes)) {
      page.assign(bytes);
      zero_unallocated_space({reinterpret_cast<unsigned char*>(page.data()), page.size()},
                             offset / page.size() + 1);
      bytes = page;
    }
    file.write_at(offset, bytes);
    return SQLITE_OK;
  }

  int lock(int level) {
    if (level <= lock_level) return SQLITE_OK;
    if (level == SQLITE_LOCK_SHARED) {
      if (!file.try_lock(kPendingByte, kShared)) return SQLITE_BUSY;
      const bool is_locked = file.try_lock(kSharedBytes, kShared);
      file.unlock(kPendingByte);
      if (!is_locked) return SQLITE_BUSY;
    } else if (level == SQLITE_LOCK_RESERVED) {
      if (!file.try_lock(kReservedByte, kExclusive)) return SQLITE_BUSY;
    } else {
      if (lock_level == SQLITE_LOCK_RESERVED) {
        if (!file.try_lock(kPendingByte, kExclusive)) return SQLITE_BUSY;
        lock_level = SQLITE_LOCK_PENDING;
      }
      if (!file.try_lock(kSharedBytes, kExclusive)) return SQLITE_BUSY;
    }
    lock_level = level;
    return SQLITE_OK;
  }

  int unlock(int level) {
    if (level >= lock_level) return SQLITE_OK;
    if (level == SQLITE_LOCK_SHARED) file.try_lock(kSharedBytes, kShared);
    file.unlock(level == SQLITE_LOCK_SHARED ? LockRange{kPendingByte.offset, 2}
                                            : kAllDatabaseLockBytes);
    lock_level = level;
    return SQLITE_OK;
  }

  LockableFile file;
  int lock_level = SQLITE_LOCK_NONE;
  std::optional<SharedMemory> shared_memory;
  std::string page;
};

struct FileHandle {
  sqlite3_file base;
  DatabaseFile* database;
};

/// Converts an exception to `error_status`, or a more specific status, and errno.
template <class Operation>
int convert_errors(int error_status, const Operation& operation) noexcept try {
  return operation();
} catch (const FileError& error) {
  errno = error.code().value();
  return errno == ENOSPC || errno == EDQUOT ? SQLITE_FULL : error_status;
} catch (...) {
  return SQLITE_NOMEM;
}

DatabaseFile& get_database(sqlite3_file* handle) {
  return *reinterpret_cast<FileHandle*>(handle)->database;
}

sqlite3_io_methods make_io_methods() {
  sqlite3_io_methods methods{};
  methods.iVersion = 2;
  methods.xClose = [](sqlite3_file* handle) {
    delete &get_database(handle);
    return SQLITE_OK;
  };
  methods.xRead = [](sqlite3_file* handle, void* output, int size, sqlite3_int64 offset) {
    return convert_errors(SQLITE_IOERR_READ, [&] {
      const size_t read_size = get_database(handle).file.read_at(offset, output, size);
      std::memset(static_cast<char*>(output) + read_size, 0, size - read_size);
      return std::cmp_equal(read_size, size) ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
    });
  };
  methods.xWrite = [](sqlite3_file* handle, const void* input, int size, sqlite3_int64 offset) {
    return convert_errors(SQLITE_IOERR_WRITE, [&] {
      return get_database(handle).write(std::string_view(static_cast<const char*>(input), size),
                                        offset);
    });
  };
  methods.xTruncate = [](sqlite3_file* handle, sqlite3_int64 size) {
    return ftruncate(get_database(handle).file.descriptor(), size) == 0 ? SQLITE_OK
                                                                        : SQLITE_IOERR_TRUNCATE;
  };
  methods.xSync = [](sqlite3_file* handle, int /*flags*/) {
    return fdatasync(get_database(handle).file.descriptor()) == 0 ? SQLITE_OK : SQLITE_IOERR_FSYNC;
  };
  methods.xFileSize = [](sqlite3_file* handle, sqlite3_int64* size) {
    struct stat status{};
    if (fstat(get_database(handle).file.descriptor(), &status) != 0) return SQLITE_IOERR_FSTAT;
    *size = status.st_size;
    return SQLITE_OK;
  };
  methods.xLock = [](sqlite3_file* handle, int level) {
    return convert_errors(SQLITE_IOERR_LOCK, [&] { return get_database(handle).lock(level); });
  };
  methods.xUnlock = [](sqlite3_file* handle, int level) {
    return convert_errors(SQLITE_IOERR_UNLOCK, [&] { return get_database(handle).unlock(level); });
  };
  methods.xCheckReservedLock = [](sqlite3_file* handle, int* is_reserved) {
    return convert_errors(SQLITE_IOERR_CHECKRESERVEDLOCK, [&] {
      const DatabaseFile& database = get_database(handle);
      *is_reserved =
          database.lock_level > SQLITE_LOCK_SHARED || database.file.find_conflict(kReservedByte);
      return SQLITE_OK;
    });
  };
  methods.xFileControl = [](sqlite3_file* handle, int operation, void* argument) {
    // If the file has moved, SQLite does not delete the -wal and -shm files on close: they belong
    // to the database that now has this path.
    if (operation != SQLITE_FCNTL_HAS_MOVED) return SQLITE_NOTFOUND;
    *static_cast<int*>(argument) = get_database(handle).file.has_moved();
    return SQLITE_OK;
  };
  methods.xSectorSize = [](sqlite3_file* /*handle*/) { return 4096; };
  methods.xDeviceCharacteristics = [](sqlite3_file* /*handle*/) {
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE | SQLITE_IOCAP_SUBPAGE_READ;
  };
  methods.xShmMap = [](sqlite3_file* handle, int region_index, int region_size, int extend,
                       void volatile** output) {
    return convert_errors(SQLITE_IOERR_SHMMAP, [&] {
      DatabaseFile& database = get_database(handle);
      if (!database.shared_memory) database.shared_memory.emplace(database.file);
      return database.shared_memory->map_region(region_index, region_size, extend != 0, output);
    });
  };
  methods.xShmLock = [](sqlite3_file* handle, int first_slot, int slot_count, int flags) {
    return convert_errors(SQLITE_IOERR_SHMLOCK, [&] {
      const auto& shared_memory = get_database(handle).shared_memory;
      if (!shared_memory) return SQLITE_IOERR_SHMLOCK;
      const LockRange range{kWalLockBytes.offset + first_slot, slot_count};
      if ((flags & SQLITE_SHM_UNLOCK) != 0) {
        shared_memory->file().unlock(range);
        return SQLITE_OK;
      }
      const auto kind = (flags & SQLITE_SHM_SHARED) != 0 ? kShared : kExclusive;
      return shared_memory->file().try_lock(range, kind) ? SQLITE_OK : SQLITE_BUSY;
    });
  };
  methods.xShmBarrier = [](sqlite3_file* /*handle*/) {
    std::atomic_thread_fence(std::memory_order_seq_cst);
  };
  methods.xShmUnmap = [](sqlite3_file* handle, int should_delete) {
    auto& shared_memory = get_database(handle).shared_memory;
    if (shared_memory && should_delete != 0) unlink(shared_memory->file().path().c_str());
    shared_memory.reset();
    return SQLITE_OK;
  };
  return methods;
}

int open_file(sqlite3_vfs* vfs, sqlite3_filename path, sqlite3_file* handle, int flags,
              int* output_flags) {
  auto* default_vfs = static_cast<sqlite3_vfs*>(vfs->pAppData);
  if ((flags & SQLITE_OPEN_MAIN_DB) == 0)
    return default_vfs->xOpen(default_vfs, path, handle, flags, output_flags);
  static const sqlite3_io_methods methods = make_io_methods();
  handle->pMethods = nullptr;
  return convert_errors(SQLITE_CANTOPEN, [&] {
    auto* database = new DatabaseFile(path, (flags & SQLITE_OPEN_CREATE) != 0);
    *reinterpret_cast<FileHandle*>(handle) = {{&methods}, database};
    if (output_flags != nullptr)
      *output_flags = database->file.is_writable() ? flags : SQLITE_OPEN_READONLY;
    return SQLITE_OK;
  });
}

/// Holds SQLite's process-wide mutexes across a fork. Otherwise the child could inherit them locked
/// by a thread that does not exist there. The order is SQLite's lock order.
void register_fork_handlers() {
  static constexpr int kMutexIds[] = {SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_MAIN,
                                      SQLITE_MUTEX_STATIC_VFS1, SQLITE_MUTEX_STATIC_LRU,
                                      SQLITE_MUTEX_STATIC_PMEM, SQLITE_MUTEX_STATIC_MEM};
  const auto lock_all = [] {
    for (const int id : kMutexIds) sqlite3_mutex_enter(sqlite3_mutex_alloc(id));
  };
  const auto unlock_all = [] {
    for (const int id : std::views::reverse(kMutexIds))
      sqlite3_mutex_leave(sqlite3_mutex_alloc(id));
  };
  pthread_atfork(lock_all, unlock_all, unlock_all);
}

}  // namespace

const char* get_vfs_name() {
  static const sqlite3_vfs* const registered_vfs = [] {
    sqlite3_vfs* default_vfs = sqlite3_vfs_find("unix");
    static sqlite3_vfs vfs = *default_vfs;
    vfs.szOsFile = std::max<int>(vfs.szOsFile, sizeof(FileHandle));
    vfs.zName = "gnomon";
    vfs.pAppData = default_vfs;
    vfs.xOpen = open_file;
    sqlite3_vfs_register(&vfs, 0);
    register_fork_handlers();
    return &vfs;
  }();
  return registered_vfs->zName;
}

}  // namespace gnomon::sqlite
