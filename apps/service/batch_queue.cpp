#include "service/batch_queue.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <numeric>

#include "gnomon/error.h"

namespace gnomon::service {
namespace {

/// It exceeds the usual duration of a batch. Without a delay, one client that sends short requests
/// back to back would take half of the time from a long job.
constexpr std::chrono::milliseconds kMaxQueueDelay{75};

/// Class 0 has up to 511 tokens, class 1 up to 2,047, and so on.
size_t get_size_class(size_t token_count) { return std::bit_width(token_count / 256) / 2; }

}  // namespace

bool BatchJob::has_oversized_sequence() const {
  const size_t max_count = 2 * budget_.get_token_count();
  return std::ranges::any_of(token_counts_, [&](size_t count) { return count > max_count; });
}

void BatchQueue::run_job(BatchJob& job, const std::stop_token& stop) {
  if (job.token_counts_.empty()) return;
  const size_t size_class = get_size_class(
      std::accumulate(job.token_counts_.begin(), job.token_counts_.end(), size_t{0}));
  const std::future<void> completion = job.completion_.get_future();
  std::unique_lock lock(mutex_);
  std::deque<BatchJob*>& jobs = classes_[{size_class, &job.budget_, job.batch_key_}].jobs;
  jobs.push_back(&job);
  const bool can_start_batch = select_class() != nullptr;
  lock.unlock();
  if (can_start_batch) job_queued_.notify_one();
  {
    const std::stop_callback cancel_job(stop, [&] {
      const std::scoped_lock cancel_lock(mutex_);
      job.is_cancelled_ = true;
      if (!job.is_running_ && std::erase(jobs, &job) > 0) job.completion_.set_value();
    });
    if (size_class == 0 && completion.wait_for(kMaxQueueDelay) == std::future_status::timeout) {
      const std::scoped_lock overdue_lock(mutex_);
      job.is_overdue_ = true;
      if (select_class() != nullptr) job_queued_.notify_one();
    }
    completion.wait();
  }
  if (job.is_cancelled_) throw Cancelled();
  if (job.error_) std::rethrow_exception(job.error_);
}

void BatchQueue::run_dispatcher(const std::stop_token& stop) {
  std::vector<JobSlice> batch;
  std::vector<std::promise<void>> completions;
  for (;; batch.clear(), completions.clear()) {
    std::unique_lock lock(mutex_);
    JobClass* job_class = nullptr;
    if (!job_queued_.wait(lock, stop, [&] { return (job_class = select_class()) != nullptr; }))
      return;
    virtual_time_ = std::max(virtual_time_, job_class->finish_time);
    const double virtual_start_time = virtual_time_;
    const size_t token_count = fill_batch(*job_class, get_max_token_count(*job_class), batch);
    const bool is_overlapping = ++running_batch_count_ > 1;
    if (!is_overlapping && select_class() != nullptr) job_queued_.notify_one();
    lock.unlock();

    const auto start_time = std::chrono::steady_clock::now();
    const bool succeeded = run_isolating_errors(batch);
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count();
    if (succeeded && !is_overlapping) batch[0].job->budget_.record_batch(token_count, seconds);

    lock.lock();
    --running_batch_count_;
    job_class->finish_time = virtual_start_time + seconds;
    for (const auto& [job, begin, end] : batch) {
      job->is_running_ = false;
      job->next_index_ = end;
      if (end < job->token_counts_.size() && !job->is_cancelled_ && !job->error_) continue;
      job_class->jobs.erase(std::ranges::find(job_class->jobs, job));
      completions.push_back(std::move(job->completion_));
    }
    lock.unlock();
    for (std::promise<void>& completion : completions) completion.set_value();
  }
}

BatchQueue::JobClass* BatchQueue::select_class() {
  if (running_batch_count_ > 0) return select_overlapping_class();
  // A tie goes to the smaller size class, which comes first.
  JobClass* selected_class = nullptr;
  for (auto& [key, job_class] : classes_) {
    if (job_class.jobs.empty()) continue;
    if (selected_class == nullptr ||
        std::max(job_class.finish_time, virtual_time_) < selected_class->finish_time)
      selected_class = &job_class;
  }
  return selected_class;
}

BatchQueue::JobClass* BatchQueue::select_overdue_class() {
  JobClass* overdue_class = nullptr;
  for (auto& [key, job_class] : classes_) {
    if (job_class.jobs.empty()) continue;
    const BatchJob& job = *job_class.jobs.front();
    if (job.is_running_ && std::get<0>(key) > 0) return overdue_class;
    if (overdue_class == nullptr && job.is_overdue_ && !job.is_running_) overdue_class = &job_class;
  }
  return nullptr;
}

BatchQueue::JobClass* BatchQueue::select_overlapping_class() {
  if (JobClass* overdue_class = select_overdue_class()) return overdue_class;
  JobClass* selected_class = nullptr;
  for (auto& [key, job_class] : classes_) {
    if (job_class.jobs.empty()) continue;
    if (selected_class != nullptr || std::get<0>(key) > 0) return nullptr;
    selected_class = &job_class;
  }
  if (selected_class == nullptr) return nullptr;
  // A small batch would lose more to its fixed costs than the overlap gains.
  size_t token_count = 0;
  for (const BatchJob* job : selected_class->jobs) {
    if (job->is_running_) continue;
    token_count +=
        std::reduce(job->token_counts_.begin() + job->next_index_, job->token_counts_.end());
    if (token_count >= job->budget_.get_token_count() / (running_batch_count_ > 0 ? 2 : 1))
      return selected_class;
  }
  return nullptr;
}

size_t BatchQueue::get_max_token_count(const JobClass& job_class) {
  // Each of two overlapping batches gets half of the cores, so half the size keeps its duration.
  const bool will_overlap = running_batch_count_ > 0 || select_overlapping_class() != nullptr;
  return job_class.jobs.front()->budget_.get_token_count() / (will_overlap ? 2 : 1);
}

size_t BatchQueue::fill_batch(JobClass& job_class, size_t max_token_count,
                              std::vector<JobSlice>& batch) {
  const TokenBudget& budget = job_class.jobs.front()->budget_;
  size_t token_count = 0;
  size_t sequence_count = 0;
  for (BatchJob* job : job_class.jobs) {
    if (token_count >= max_token_count || sequence_count == budget.get_max_sequence_count()) break;
    if (job->is_running_) continue;
    size_t end = job->next_index_;
    for (; end < job->token_counts_.size() && token_count < max_token_count &&
           sequence_count < budget.get_max_sequence_count();
         ++sequence_count)
      token_count += job->token_counts_[end++];
    job->is_running_ = true;
    batch.push_back({job, job->next_index_, end});
  }
  return token_count;
}

bool BatchQueue::run_isolating_errors(std::span<const JobSlice> batch) {
  const auto [job, begin, end] = batch[0];
  try {
    job->run_batch(batch);
    return true;
  } catch (...) {
    if (batch.size() == 1 && end - begin == 1) {
      job->error_ = std::current_exception();
      return false;
    }
  }
  if (batch.size() > 1) {
    for (const JobSlice& slice : batch) run_isolating_errors({&slice, 1});
    return false;
  }
  for (size_t i = begin; i < end && !job->error_; ++i) {
    const JobSlice sequence{job, i, i + 1};
    run_isolating_errors({&sequence, 1});
  }
  return false;
}

}  // namespace gnomon::service
