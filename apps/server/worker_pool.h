#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace gnomon::server {

/// Runs each task immediately, on an idle thread or a new one. Thread-safe.
class WorkerPool {
 public:
  /// Waits for the running tasks.
  ~WorkerPool();

  /// Unless `reuses_thread` is set, the thread exits after `task`, which frees its thread-local
  /// buffers. Throws std::system_error if a thread cannot be created.
  void start_task(std::function<void()> task, bool reuses_thread);

 private:
  struct Worker {
    std::function<void()> task;
    std::condition_variable task_assigned = {};
  };

  void run_worker(const std::shared_ptr<Worker>& worker, bool reuses_thread);

  std::mutex mutex_;
  /// A stack, so that the most recently used thread runs next and the others time out.
  std::vector<std::shared_ptr<Worker>> idle_workers_;
  size_t thread_count_ = 0;
  bool is_stopping_ = false;
  std::condition_variable thread_exited_;
};

}  // namespace gnomon::server
