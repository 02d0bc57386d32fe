#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <span>
#include <thread>
#include <tuple>
#include <vector>

#include "service/token_budget.h"

namespace gnomon::service {

class BatchJob;

/// The sequences [begin, end) of a job.
struct JobSlice {
  BatchJob* job;
  size_t begin;
  size_t end;
};

/// The sequences of one request.
class BatchJob {
 public:
  /// Jobs with the same `budget` and `batch_key` can share a batch, and must have the same type.
  /// `token_counts` has one entry per sequence.
  BatchJob(TokenBudget& budget, size_t batch_key, std::vector<size_t> token_counts)
      : budget_(budget), batch_key_(batch_key), token_counts_(std::move(token_counts)) {}
  virtual ~BatchJob() = default;

  /// Whether one sequence alone takes longer than two full batches.
  bool has_oversized_sequence() const;

 private:
  friend class BatchQueue;

  /// Computes `batch`, whose first slice belongs to this job, and stores the results in its jobs.
  virtual void run_batch(std::span<const JobSlice> batch) = 0;

  TokenBudget& budget_;
  size_t batch_key_;
  std::vector<size_t> token_counts_;
  size_t next_index_ = 0;
  bool is_running_ = false;
  /// Whether the job is of the smallest size class, and incomplete after kMaxQueueDelay.
  bool is_overdue_ = false;
  bool is_cancelled_ = false;
  std::exception_ptr error_;
  std::promise<void> completion_;
};

/// Runs jobs in micro-batches on its own threads.
///
/// Jobs are grouped into classes whose total token counts are within a factor of 4. A class is
/// FIFO, and the classes share the time equally, by start-time fair queueing. A short job therefore
/// waits for one batch of a long job, and a long job progresses under any load of short ones. If
/// that batch outlasts kMaxQueueDelay, a job of the smallest size class runs concurrently with it.
///
/// Cores are idle at the end of each batch, until its slowest thread finishes. While only jobs of
/// the smallest size class are queued, a second batch therefore overlaps the running one.
class BatchQueue {
 public:
  /// Blocks until `job` is complete, and rethrows its error. A stop request throws Cancelled, once
  /// the job is not in the running batch.
  void run_job(BatchJob& job, const std::stop_token& stop);

 private:
  struct JobClass {
    std::deque<BatchJob*> jobs;
    /// The virtual time, in seconds, at which the last batch of this class finished.
    double finish_time = 0;
  };

  void run_dispatcher(const std::stop_token& stop);
  /// Returns the class of the next batch, or null if no batch may start.
  JobClass* select_class();
  /// Returns the class of a batch that may overlap the running one, or null. If none is running,
  /// returns the class that has enough jobs for two overlapping batches.
  JobClass* select_overlapping_class();
  /// Returns the class of the first overdue job if a larger size class is running, or null.
  JobClass* select_overdue_class();
  /// Returns the token count at which the next batch, of `job_class`, is full.
  size_t get_max_token_count(const JobClass& job_class);
  /// Fills `batch` from the first jobs of `job_class` that are not running, and returns its token
  /// count.
  static size_t fill_batch(JobClass& job_class, size_t max_token_count,
                           std::vector<JobSlice>& batch);
  /// Returns false if a job failed.
  static bool run_isolating_errors(std::span<const JobSlice> batch);

  std::mutex mutex_;
  std::condition_variable_any job_queued_;
  /// The key is the size class, the budget and the batch key.
  std::map<std::tuple<size_t, const TokenBudget*, size_t>, JobClass> classes_;
  double virtual_time_ = 0;
  size_t running_batch_count_ = 0;
  std::jthread dispatchers_[2] = {std::jthread(std::bind_front(&BatchQueue::run_dispatcher, this)),
                                  std::jthread(std::bind_front(&BatchQueue::run_dispatcher, this))};
};

}  // namespace gnomon::service
