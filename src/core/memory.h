#pragma once

#include <cstddef>
#include <memory>
#include <type_traits>

namespace gnomon {

struct AlignedDeleter {
  size_t byte_count = 0;
  void operator()(void* memory) const;
};

size_t get_physical_memory_size();
/// Returns zeroed memory, to be freed by AlignedDeleter.
void* allocate_aligned(size_t byte_count);
/// Page faults dominate the first write to new memory. A huge page needs one instead of 512.
void advise_huge_pages(void* memory, size_t byte_count);

/// A zero-initialized array of fixed size, aligned to a cache line. A large one is mapped lazily,
/// with huge pages to reduce TLB misses.
template <class T>
class AlignedArray {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  AlignedArray() = default;
  explicit AlignedArray(size_t count)
      : data_(static_cast<T*>(allocate_aligned(count * sizeof(T))), {count * sizeof(T)}) {}

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  size_t size() const { return data_.get_deleter().byte_count / sizeof(T); }
  T& operator[](size_t i) { return data()[i]; }
  const T& operator[](size_t i) const { return data()[i]; }

 private:
  std::unique_ptr<T, AlignedDeleter> data_;
};

}  // namespace gnomon
