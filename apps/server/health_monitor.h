#pragma once

#include <atomic>
#include <future>
#include <mutex>

#include "gnomon/collection.h"

namespace gnomon::server {

/// Checks that a collection is readable, with a bounded wait and one check at a time. Thread-safe.
/// The destructor waits for a running check.
class HealthMonitor {
 public:
  /// `collection` must outlive this object.
  explicit HealthMonitor(const Collection& collection) : collection_(collection) {}

  /// Starts a check unless one is running, and returns the latest completed check's result. Only a
  /// call that starts a check waits for it, for at most 250 ms.
  bool check_collection();

 private:
  void run_check();

  const Collection& collection_;
  std::atomic<bool> is_healthy_ = true;
  std::mutex mutex_;
  std::shared_future<void> latest_check_;
};

}  // namespace gnomon::server
