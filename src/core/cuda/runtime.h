#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>
#include <tuple>

#include "core/function_ref.h"

struct CUctx_st;

namespace gnomon::cuda {

/// Throws unless `status` is cudaSuccess. `action` completes the message "CUDA cannot ...".
void check_status(cudaError_t status, const char* action);

/// Looks up a driver API function at run time, because libcuda is not linked.
void* get_driver_entry_point(const char* name);

/// Sets the thread's current device, and restores the previous context on destruction. A runtime
/// call outside a guard would create a context on device 0, which allocates memory there.
class DeviceGuard {
 public:
  explicit DeviceGuard(int ordinal);
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  CUctx_st* previous_context_ = nullptr;
};

int get_current_ordinal();

/// Calls `release` under a DeviceGuard, for destructors. Errors are ignored: they occur only at
/// process exit or after the context has been lost.
void release_on_device(int ordinal, FunctionRef<void()> release) noexcept;

struct DeviceProperties {
  explicit DeviceProperties(int ordinal);

  int multiprocessor_count;
  int compute_capability_major;       ///< 8 for Ampere and Ada, 9 for Hopper.
  size_t max_shared_bytes_per_block;  ///< The opt-in limit.
};

void* allocate_memory(size_t byte_count, bool is_pinned);

/// Memory on the current device, or pinned host memory that kernels can also read and write.
template <class T, bool kPinned>
class Array {
 public:
  Array() = default;
  explicit Array(size_t count) { reserve(count); }

  /// Reallocates, and discards the contents, only if `count` exceeds the capacity.
  T* reserve(size_t count) {
    if (count <= capacity_) return data();
    data_.reset();
    capacity_ = 0;
    data_.get_deleter().ordinal = get_current_ordinal();
    data_.reset(static_cast<T*>(allocate_memory(count * sizeof(T), kPinned)));
    capacity_ = count;
    return data();
  }
  T* data() const { return data_.get(); }

 private:
  struct Deleter {
    int ordinal;
    void operator()(void* memory) const {
      release_on_device(ordinal,
                        [&] { std::ignore = kPinned ? cudaFreeHost(memory) : cudaFree(memory); });
    }
  };

  std::unique_ptr<T, Deleter> data_;
  size_t capacity_ = 0;
};
template <class T>
using DeviceArray = Array<T, false>;
template <class T>
using PinnedArray = Array<T, true>;

/// A CUDA event on the current device, without timing.
class Event {
 public:
  Event() {
    check_status(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming), "create an event");
  }
  Event(const Event&) = delete;
  ~Event() {
    release_on_device(ordinal_, [&] { std::ignore = cudaEventDestroy(event_); });
  }

  /// Orders later work on `consumer` after all work now enqueued on `producer`.
  void order_streams(cudaStream_t producer, cudaStream_t consumer) const {
    check_status(cudaEventRecord(event_, producer), "record an event");
    check_status(cudaStreamWaitEvent(consumer, event_), "wait for an event");
  }

 private:
  int ordinal_ = get_current_ordinal();
  cudaEvent_t event_ = nullptr;
};

/// A non-blocking stream on the current device.
class Stream {
 public:
  Stream();
  Stream(const Stream&) = delete;
  ~Stream();

  operator cudaStream_t() const { return stream_; }
  void synchronize() const;
  /// Orders later work on this stream after all work now enqueued on the legacy default stream.
  void wait_for_default_stream() const;

  /// Enqueues a copy in any direction. Pageable host memory may be reused once this returns.
  template <class T>
  void copy(const T* source, size_t count, T* destination) const {
    check_status(
        cudaMemcpyAsync(destination, source, count * sizeof(T), cudaMemcpyDefault, stream_),
        "copy memory");
  }
  template <class T>
  T* upload(std::span<const T> values, DeviceArray<T>& destination) const {
    copy(values.data(), values.size(), destination.reserve(values.size()));
    return destination.data();
  }

 private:
  int ordinal_ = get_current_ordinal();
  cudaStream_t stream_ = nullptr;
  Event event_;
};

}  // namespace gnomon::cuda
