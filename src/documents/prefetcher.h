#pragma once

#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "documents/extractor.h"

namespace gnomon::documents {

/// Extracts files on background threads, a bounded distance ahead of the thread that embeds them.
class Prefetcher {
 public:
  struct Request {
    /// Must outlive the Prefetcher.
    const SourceFile* file;
    /// Its `stop` is ignored. The destructor cancels the extractions.
    ReadOptions options;
  };
  Prefetcher(std::vector<Request> requests, size_t thread_count);
  ~Prefetcher();

  /// Returns or throws what `create_extractor` does. Requested files must be taken in order. Any
  /// other file is extracted on the calling thread.
  std::unique_ptr<Extractor> take_extractor(const SourceFile& file, const ReadOptions& options);

 private:
  struct Result {
    bool is_ready = false;
    /// Null, without `error`, for a file that is not worth extracting ahead.
    std::unique_ptr<Extractor> extractor;
    std::exception_ptr error;
    size_t buffered_size = 0;
  };

  void run_thread();

  std::vector<Request> requests_;
  std::stop_source stop_source_;
  std::mutex mutex_;
  std::condition_variable_any state_changed_;
  /// A ring buffer: request i uses the element i % size().
  std::vector<Result> results_;
  size_t started_count_ = 0;
  size_t taken_count_ = 0;
  /// The sum over `results_`.
  size_t buffered_size_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace gnomon::documents
