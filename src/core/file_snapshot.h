#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/files.h"
#include "core/function_ref.h"
#include "core/memory.h"

namespace gnomon {

/// The content of a file at the time of construction, isolated from later changes to the file.
///
/// The constructor reads the whole file, records a checksum for each block, and keeps a private
/// copy of every block that is not deferred. A deferred or evicted block is read again on demand,
/// from the same descriptor, and is a FormatError if it has changed. Renaming or deleting the file,
/// or changing its metadata, has no effect. All methods but `evict` are thread-safe.
class FileSnapshot {
 public:
  using GetDeferredRanges = FunctionRef<std::vector<ByteRange>(const File&)>;

  /// Throws FormatError if the content changes while it is being read.
  FileSnapshot(const std::filesystem::path& path, size_t thread_count,
               GetDeferredRanges get_deferred_ranges);
  FileSnapshot(const std::filesystem::path& path, size_t thread_count);

  const std::filesystem::path& get_path() const { return file_.path(); }
  /// Deferred and evicted ranges are valid only after `load`.
  std::string_view get_bytes() const { return {buffer_.data(), buffer_.size()}; }
  /// Makes `range`, a substring of `get_bytes()`, resident.
  void load(std::string_view range) const;
  /// Frees the memory of `ranges`, ignoring those outside `get_bytes()` and those that overlap
  /// one of `retained_ranges`.
  void evict(std::span<const std::string_view> ranges,
             std::span<const std::string_view> retained_ranges = {}) const;
  /// XXH3-64 of the content. It can throw only if the snapshot has deferred ranges.
  uint64_t compute_hash() const;

  [[noreturn]] void throw_modified() const;

 private:
  ByteRange get_block_range(size_t block) const;
  /// Marks the whole pages of `range` as not resident, and returns their memory to the system.
  void discard_pages(ByteRange range) const;
  void read_exactly(ByteRange range, char* output) const;
  void read_verified_block(size_t block, char* output) const;
  void read_all_blocks(size_t thread_count);

  File file_;
  mutable AlignedArray<char> buffer_;
  std::vector<uint64_t> checksums_;
  mutable std::vector<std::atomic<bool>> is_resident_;
  /// Striped by block index.
  mutable std::array<std::mutex, 16> block_mutexes_;
  bool has_deferred_ranges_ = false;
  mutable std::mutex hash_mutex_;
  mutable std::optional<uint64_t> hash_;
};

}  // namespace gnomon
