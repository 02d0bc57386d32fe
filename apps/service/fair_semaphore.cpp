#include "service/fair_semaphore.h"

#include <algorithm>

#include "gnomon/error.h"

namespace gnomon::service {

FairSemaphore::Permit FairSemaphore::acquire(size_t count, const std::stop_token& stop) {
  count = std::min(count, capacity_);
  std::unique_lock lock(mutex_);
  if (!waiters_.empty() || count > free_count_) {
    const auto waiter = waiters_.emplace(waiters_.end());
    const bool is_granted = waiter->wait(
        lock, stop, [&] { return waiter == waiters_.begin() && count <= free_count_; });
    waiters_.erase(waiter);
    notify_first_waiter();
    if (!is_granted) throw Cancelled();
  }
  free_count_ -= count;
  return {this, Releaser{count}};
}

bool FairSemaphore::has_waiters() const {
  const std::scoped_lock lock(mutex_);
  return !waiters_.empty();
}

void FairSemaphore::release(size_t count) {
  const std::scoped_lock lock(mutex_);
  free_count_ += count;
  notify_first_waiter();
}

void FairSemaphore::notify_first_waiter() {
  if (!waiters_.empty()) waiters_.front().notify_one();
}

}  // namespace gnomon::service
