#include "core/file_snapshot.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <utility>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/hasher.h"
#include "core/parallel.h"

namespace gnomon {
namespace {

constexpr size_t kBlockSize = size_t{16} << 10;
/// A multiple of kBlockSize and of the page size of every supported system.
constexpr size_t kPageSize = size_t{64} << 10;
/// A chunk of this size is still in the L2 cache when it is hashed.
constexpr size_t kReadSize = size_t{128} << 10;
/// One huge page, since threads that fault on the same page wait for each other.
constexpr size_t kTaskSize = size_t{2} << 20;

std::pair<time_t, long> get_change_time(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) throw_file_error("read", file.path());
  return {status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
}

uint64_t hash_block(const char* data, size_t size) {
  return Hasher().update({data, size}).get_digest();
}

}  // namespace

FileSnapshot::FileSnapshot(const std::filesystem::path& path, size_t thread_count)
    : FileSnapshot(path, thread_count, [](const File&) { return std::vector<ByteRange>(); }) {}

FileSnapshot::FileSnapshot(const std::filesystem::path& path, size_t thread_count,
                           GetDeferredRanges get_deferred_ranges)
    : file_(path, O_RDONLY) {
  const auto change_time = get_change_time(file_);
  const size_t size = file_.get_size();
  const std::vector<ByteRange> deferred_ranges = get_deferred_ranges(file_);
  if (size > get_physical_memory_size()) {
    throw_error<FormatError>("{} has {} bytes, which exceeds the {} bytes of physical memory",
                             path.native(), size, get_physical_memory_size());
  }
  buffer_ = AlignedArray<char>(size);
  checksums_.resize(ceil_div(size, kBlockSize));
  is_resident_ = std::vector<std::atomic<bool>>(checksums_.size());
  for (auto& is_resident : is_resident_) is_resident.store(true, std::memory_order_relaxed);
  for (const ByteRange range : deferred_ranges) {
    if (range.offset + range.size > size) throw_modified();
    discard_pages(range);
    has_deferred_ranges_ = true;
  }
  read_all_blocks(thread_count);

  // A metadata change also updates ctime, so only a second read can detect a concurrent write.
  if (get_change_time(file_) == change_time) return;
  if (file_.get_size() != size) throw_modified();
  std::vector<char> scratch(kBlockSize);
  for (size_t block = 0; block < checksums_.size(); ++block)
    read_verified_block(block, scratch.data());
}

void FileSnapshot::read_all_blocks(size_t thread_count) {
  std::vector<std::vector<char>> scratch(std::max<size_t>(thread_count, 1));
  parallel_for(ceil_div(buffer_.size(), kTaskSize), thread_count, [&](size_t task, size_t worker) {
    const size_t end = std::min(checksums_.size(), (task + 1) * kTaskSize / kBlockSize);
    for (size_t first = task * kTaskSize / kBlockSize, last = 0; first < end; first = last) {
      const bool is_resident = is_resident_[first];
      const size_t limit = std::min(end, first + kReadSize / kBlockSize);
      for (last = first + 1; last < limit && is_resident_[last] == is_resident;) ++last;
      const size_t offset = first * kBlockSize;
      if (!is_resident) scratch[worker].resize(kReadSize);
      char* data = is_resident ? &buffer_[offset] : scratch[worker].data();
      read_exactly({offset, std::min(buffer_.size(), last * kBlockSize) - offset}, data);
      for (size_t block = first; block < last; ++block, data += kBlockSize)
        checksums_[block] = hash_block(data, get_block_range(block).size);
    }
  });
}

void FileSnapshot::throw_modified() const {
  throw_error<FormatError>("{} was overwritten or truncated while in use; load it again",
                           get_path().native());
}

ByteRange FileSnapshot::get_block_range(size_t block) const {
  return {block * kBlockSize, std::min(kBlockSize, buffer_.size() - block * kBlockSize)};
}

void FileSnapshot::read_exactly(ByteRange range, char* output) const {
  if (file_.read_at(range.offset, output, range.size) != range.size) throw_modified();
}

void FileSnapshot::read_verified_block(size_t block, char* output) const {
  const ByteRange range = get_block_range(block);
  read_exactly(range, output);
  if (hash_block(output, range.size) != checksums_[block]) throw_modified();
}

void FileSnapshot::load(std::string_view range) const {
  const auto offset = static_cast<size_t>(range.data() - buffer_.data());
  for (size_t block = offset / kBlockSize; block * kBlockSize < offset + range.size(); ++block) {
    if (is_resident_[block].load(std::memory_order_acquire)) continue;
    const std::scoped_lock lock(block_mutexes_[block % block_mutexes_.size()]);
    if (is_resident_[block]) continue;
    read_verified_block(block, &buffer_[block * kBlockSize]);
    is_resident_[block].store(true, std::memory_order_release);
  }
}

void FileSnapshot::discard_pages(ByteRange range) const {
  const size_t begin = round_up(range.offset, kPageSize);
  const size_t end = (range.offset + range.size) / kPageSize * kPageSize;
  // A small buffer is on the heap, and need not be aligned to a page.
  if (begin >= end || reinterpret_cast<uintptr_t>(buffer_.data()) % kPageSize != 0) return;
  for (size_t block = begin / kBlockSize; block < end / kBlockSize; ++block)
    is_resident_[block].store(false, std::memory_order_relaxed);
  // With huge pages, loading one block would allocate the memory of 128.
  madvise(&buffer_[begin], end - begin, MADV_NOHUGEPAGE);
  madvise(&buffer_[begin], end - begin, MADV_DONTNEED);
}

void FileSnapshot::evict(std::span<const std::string_view> ranges,
                         std::span<const std::string_view> retained_ranges) const {
  // Hashing now needs no read, so the hash stays available even if the file is overwritten.
  if (!has_deferred_ranges_) compute_hash();
  std::vector<ByteRange> evicted_ranges;
  for (const std::string_view range : ranges) {
    const size_t offset =
        reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(buffer_.data());
    const bool is_retained = std::ranges::any_of(retained_ranges, [&](std::string_view retained) {
      return std::less()(retained.begin(), range.end()) &&
             std::less()(range.begin(), retained.end());
    });
    if (offset < buffer_.size() && !is_retained) evicted_ranges.push_back({offset, range.size()});
  }
  std::ranges::sort(evicted_ranges, {}, &ByteRange::offset);
  ByteRange merged;
  for (const ByteRange range : evicted_ranges) {
    if (range.offset > merged.offset + merged.size) discard_pages(std::exchange(merged, range));
    merged.size = std::max(merged.size, range.offset + range.size - merged.offset);
  }
  discard_pages(merged);
}

uint64_t FileSnapshot::compute_hash() const {
  const std::scoped_lock lock(hash_mutex_);
  if (hash_) return *hash_;
  Hasher hasher;
  std::vector<char> scratch(kBlockSize);
  for (size_t block = 0; block < checksums_.size(); ++block) {
    const ByteRange range = get_block_range(block);
    const bool is_resident = is_resident_[block].load(std::memory_order_acquire);
    if (!is_resident) read_verified_block(block, scratch.data());
    hasher.update({is_resident ? &buffer_[range.offset] : scratch.data(), range.size});
  }
  return hash_.emplace(hasher.get_digest());
}

}  // namespace gnomon
