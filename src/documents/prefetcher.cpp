#include "documents/prefetcher.h"

#include <algorithm>
#include <utility>

#include "core/cancellation.h"
#include "formats/record_reader.h"

namespace gnomon::documents {
namespace {

constexpr size_t kMaxPrefetchedFileCount = 1024;
constexpr size_t kMaxPrefetchedSize = size_t{32} << 20;
/// Each thread may have a worker process, with that process's memory limit.
constexpr size_t kMaxPrefetchThreadCount = 8;

/// A file of records is streamed from an open descriptor, and reading a pipe may block forever.
bool is_prefetchable(const SourceFile& file) {
  return file.size > 0 && file.path != "-" &&
         get_record_format(file.path) == TextReader::Format::kAuto;
}

}  // namespace

Prefetcher::Prefetcher(std::vector<Request> requests, size_t thread_count)
    : requests_(std::move(requests)),
      results_(std::min(requests_.size(), kMaxPrefetchedFileCount)) {
  if (requests_.size() < 2) return;
  for (Request& request : requests_) request.options.stop = stop_source_.get_token();
  try {
    while (threads_.size() < std::min({thread_count, requests_.size(), kMaxPrefetchThreadCount}))
      threads_.emplace_back([this] { run_thread(); });
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): any thread count works.
  }
}

Prefetcher::~Prefetcher() { stop_source_.request_stop(); }

void Prefetcher::run_thread() {
  const auto can_start = [&] {
    return started_count_ < std::min(requests_.size(), taken_count_ + results_.size()) &&
           buffered_size_ < kMaxPrefetchedSize;
  };
  std::unique_lock lock(mutex_);
  while (state_changed_.wait(lock, stop_source_.get_token(), can_start) &&
         !stop_source_.stop_requested()) {
    const size_t index = started_count_++;
    lock.unlock();
    Result result{.is_ready = true, .extractor = nullptr, .error = nullptr};
    try {
      if (const auto& [file, options] = requests_[index]; is_prefetchable(*file)) {
        result.extractor = create_extractor(*file, options);
        result.buffered_size = result.extractor->get_buffered_size();
      }
    } catch (...) {
      result.error = std::current_exception();
    }
    lock.lock();
    buffered_size_ += result.buffered_size;
    results_[index % results_.size()] = std::move(result);
    state_changed_.notify_all();
  }
}

std::unique_ptr<Extractor> Prefetcher::take_extractor(const SourceFile& file,
                                                      const ReadOptions& options) {
  const size_t index = taken_count_;
  if (threads_.empty() || index == requests_.size() || requests_[index].file != &file)
    return create_extractor(file, options);
  std::unique_lock lock(mutex_);
  Result& slot = results_[index % results_.size()];
  while (!state_changed_.wait_for(lock, std::chrono::milliseconds(50),
                                  [&] { return slot.is_ready; })) {
    lock.unlock();
    check_cancellation(options.stop);
    lock.lock();
  }
  Result result = std::exchange(slot, {});
  buffered_size_ -= result.buffered_size;
  ++taken_count_;
  lock.unlock();
  state_changed_.notify_all();
  if (result.error) std::rethrow_exception(result.error);
  return result.extractor ? std::move(result.extractor) : create_extractor(file, options);
}

}  // namespace gnomon::documents
