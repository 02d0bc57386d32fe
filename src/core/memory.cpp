#include "core/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <new>

#include "core/arithmetic.h"

namespace gnomon {
namespace {

constexpr std::align_val_t kCacheLineSize{64};
constexpr size_t kMaxPageSize = size_t{64} << 10;  // The largest base page of any supported system.
constexpr size_t kHugePageSize = size_t{2} << 20;
constexpr size_t kMinMappedSize = size_t{256} << 10;

}  // namespace

size_t get_physical_memory_size() {
  static const size_t byte_count = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize();
  return byte_count;
}

void* allocate_aligned(size_t byte_count) {
  if (byte_count < kMinMappedSize)
    return std::memset(::operator new(byte_count, kCacheLineSize), 0, byte_count);
  // A huge page needs an aligned address, so map kHugePageSize extra bytes and trim both ends.
  const size_t length = round_up(byte_count, kMaxPageSize);
  void* mapped = mmap(nullptr, length + kHugePageSize, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  const size_t prefix_size = -reinterpret_cast<uintptr_t>(mapped) % kHugePageSize;
  char* memory = static_cast<char*>(mapped) + prefix_size;
  if (prefix_size > 0) munmap(mapped, prefix_size);
  munmap(memory + length, kHugePageSize - prefix_size);
  advise_huge_pages(memory, length);
  return memory;
}

void advise_huge_pages(void* memory, size_t byte_count) {
  if (byte_count < kHugePageSize) return;
  const size_t prefix_size = reinterpret_cast<uintptr_t>(memory) % getpagesize();
  madvise(static_cast<char*>(memory) - prefix_size, byte_count + prefix_size, MADV_HUGEPAGE);
}

void AlignedDeleter::operator()(void* memory) const {
  if (byte_count < kMinMappedSize) {
    ::operator delete(memory, kCacheLineSize);
  } else {
    munmap(memory, round_up(byte_count, kMaxPageSize));
  }
}

}  // namespace gnomon
