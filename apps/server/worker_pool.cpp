#include "server/worker_pool.h"

#include <chrono>
#include <thread>
#include <utility>

namespace gnomon::server {
namespace {

constexpr std::chrono::seconds kWorkerIdleTimeout{10};

}  // namespace

WorkerPool::~WorkerPool() {
  std::unique_lock lock(mutex_);
  is_stopping_ = true;
  for (const auto& worker : idle_workers_) worker->task_assigned.notify_one();
  thread_exited_.wait(lock, [&] { return thread_count_ == 0; });
}

void WorkerPool::start_task(std::function<void()> task, bool reuses_thread) {
  std::unique_lock lock(mutex_);
  if (!reuses_thread || idle_workers_.empty()) {
    std::thread(&WorkerPool::run_worker, this, std::make_shared<Worker>(std::move(task)),
                reuses_thread)
        .detach();
    ++thread_count_;
    return;
  }
  const std::shared_ptr<Worker> worker = std::move(idle_workers_.back());
  idle_workers_.pop_back();
  worker->task = std::move(task);
  lock.unlock();
  worker->task_assigned.notify_one();
}

void WorkerPool::run_worker(const std::shared_ptr<Worker>& worker, bool reuses_thread) {
  std::unique_lock lock(mutex_, std::defer_lock);
  for (;;) {
    std::exchange(worker->task, nullptr)();
    lock.lock();
    if (!reuses_thread) break;
    idle_workers_.push_back(worker);
    worker->task_assigned.wait_for(lock, kWorkerIdleTimeout,
                                   [&] { return worker->task || is_stopping_; });
    if (!worker->task) break;
    lock.unlock();
  }
  std::erase(idle_workers_, worker);
  --thread_count_;
  thread_exited_.notify_one();
}

}  // namespace gnomon::server
