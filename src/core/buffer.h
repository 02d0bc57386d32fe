#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <type_traits>
#include <utility>

#include "core/memory.h"

namespace gnomon {

/// A dynamic array for hot loops. Unlike std::vector, it lets the caller write past `size()` and
/// set the size afterwards. `kPaddingSize` bytes follow its capacity, so that SIMD loads and stores
/// can overrun the end.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  static constexpr size_t kPaddingSize = 192;

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Buffer() { std::free(data_); }

  T* data() { return data_; }
  const T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  T& back() { return data_[size_ - 1]; }

  /// Reserves capacity for `count` more elements, and returns `end()`.
  T* prepare_append(size_t count) {
    if (size_ + count >= capacity_) [[unlikely]] {
      grow(size_ + count + 1);
    }
    return end();
  }
  /// Resizes so that `end()` is `new_end`, which must be within the capacity.
  void set_end(const T* new_end) { size_ = static_cast<size_t>(new_end - data_); }
  void truncate(size_t size) { size_ = std::min(size_, size); }
  void clear() { size_ = 0; }
  /// For long-lived scratch buffers, which would otherwise retain the memory of their largest
  /// input.
  void release_if_large() {
    if (capacity_ > size_t{1} << 20) *this = {};
  }
  /// Resizes to `count` uninitialized elements.
  T* reset(size_t count) {
    clear();
    set_end(prepare_append(count) + count);
    return data_;
  }

  void push_back(T value) {
    *prepare_append(1) = value;
    ++size_;
  }
  void append(std::span<const T> values) {
    std::copy_n(values.data(), values.size(), prepare_append(values.size()));
    size_ += values.size();
  }

 private:
  [[gnu::noinline]] void grow(size_t min_capacity) {
    // realloc remaps a large allocation without copying it, so a smaller growth factor suffices.
    const size_t increment = capacity_ * sizeof(T) < size_t{64} << 20 ? capacity_ : capacity_ / 4;
    const size_t capacity = std::max({min_capacity, capacity_ + increment, size_t{64}});
    void* allocation = std::realloc(data_, capacity * sizeof(T) + kPaddingSize);
    if (allocation == nullptr) throw std::bad_alloc();
    advise_huge_pages(allocation, malloc_usable_size(allocation));
    data_ = static_cast<T*>(allocation);
    capacity_ = capacity;
  }

  T* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace gnomon
