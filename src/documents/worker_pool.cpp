#include <cstdlib>
#include <memory>
#include <mutex>
#include <vector>

#include "core/fork.h"
#include "core/parallel.h"
#include "documents/worker_process.h"

namespace gnomon::documents {
namespace {

/// The idle workers of this process. Unlike ObjectPool, it can be emptied while threads use it.
class WorkerPool {
 public:
  /// Never destroyed, since a thread may extract while the process exits.
  static WorkerPool& get_instance() {
    static WorkerPool* const pool = [] {
      auto* new_pool = new WorkerPool;
      std::atexit([] { get_instance().stop_idle_workers(); });
      return new_pool;
    }();
    return *pool;
  }

  std::unique_ptr<WorkerProcess> acquire_worker(const std::stop_token& stop) {
    {
      const std::scoped_lock lock(state_->mutex);
      while (!state_->idle_workers.empty()) {
        std::unique_ptr<WorkerProcess> worker = std::move(state_->idle_workers.back());
        state_->idle_workers.pop_back();
        if (worker->is_reusable()) return worker;
      }
    }
    return std::make_unique<WorkerProcess>(find_worker_executable(), stop);
  }

  void release_worker(std::unique_ptr<WorkerProcess> worker) {
    if (!worker->is_reusable()) return;
    const std::scoped_lock lock(state_->mutex);
    if (state_->idle_workers.size() < max_idle_count_)
      state_->idle_workers.push_back(std::move(worker));
  }

 private:
  struct State {
    std::mutex mutex;
    std::vector<std::unique_ptr<WorkerProcess>> idle_workers;
  };

  void stop_idle_workers() {
    const std::scoped_lock lock(state_->mutex);
    state_->idle_workers.clear();
  }

  size_t max_idle_count_ = resolve_thread_count(0) + 1;
  State* state_ = new State;
  /// A child abandons the state: its mutex may be locked, and its workers are the parent's.
  ForkHandler fork_handler_{[this] { state_ = new State; }};
};

}  // namespace

StructuredText extract_in_worker(const WorkerRequest& request, const std::stop_token& stop) {
  WorkerPool& pool = WorkerPool::get_instance();
  std::unique_ptr<WorkerProcess> worker = pool.acquire_worker(stop);
  StructuredText document;
  try {
    document = worker->extract_text(request, stop);
  } catch (...) {
    pool.release_worker(std::move(worker));
    throw;
  }
  pool.release_worker(std::move(worker));
  return document;
}

}  // namespace gnomon::documents
