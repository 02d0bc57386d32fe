#include "server/health_monitor.h"

#include <chrono>
#include <exception>
#include <tuple>

namespace gnomon::server {

bool HealthMonitor::check_collection() {
  // Below the 1 s that Kubernetes allows a probe by default.
  constexpr std::chrono::milliseconds kCheckTimeout{250};
  std::unique_lock lock(mutex_);
  if (latest_check_.valid() &&
      latest_check_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return is_healthy_;
  latest_check_ = std::async(std::launch::async, &HealthMonitor::run_check, this).share();
  const std::shared_future<void> check = latest_check_;
  lock.unlock();
  check.wait_for(kCheckTimeout);
  return is_healthy_;
}

void HealthMonitor::run_check() try {
  std::ignore = collection_.count();
  is_healthy_ = true;
} catch (const std::exception&) {
  is_healthy_ = false;
}

}  // namespace gnomon::server
