#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>

namespace gnomon::service {

/// A counting semaphore that serves its waiters in FIFO order. Thread-safe.
class FairSemaphore {
  struct Releaser {
    size_t count;
    void operator()(FairSemaphore* semaphore) const { semaphore->release(count); }
  };

 public:
  /// Releases its count on destruction.
  using Permit = std::unique_ptr<FairSemaphore, Releaser>;

  explicit FairSemaphore(size_t capacity) : capacity_(capacity), free_count_(capacity) {}

  /// A `count` above the capacity acquires the whole capacity. Throws Cancelled if a stop is
  /// requested while it waits.
  Permit acquire(size_t count, const std::stop_token& stop);
  bool has_waiters() const;

 private:
  void release(size_t count);
  void notify_first_waiter();

  size_t capacity_;
  size_t free_count_;
  mutable std::mutex mutex_;
  std::list<std::condition_variable_any> waiters_;
};

}  // namespace gnomon::service
