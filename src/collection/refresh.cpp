#include "collection/refresh.h"

#include <cmath>

#include "collection/pending_vectors.h"
#include "collection/source_updater.h"
#include "core/cancellation.h"
#include "core/errors.h"

namespace gnomon::collection {
namespace {

using namespace std::chrono_literals;

/// Without a new edit, `refresh` embeds only a backlog that this many calls would clear.
constexpr size_t kMaxEmbeddingCallCount = 16;
/// How often a waiting call checks its stop token.
constexpr std::chrono::milliseconds kStopCheckInterval = 100ms;
/// A burst of events ends after a gap of the first duration, and at the latest after the second.
constexpr std::chrono::milliseconds kDebounceInterval = 25ms;
constexpr std::chrono::milliseconds kMaxDebounceDelay = 200ms;
/// An edit waits for at most one batch of vectors.
constexpr std::chrono::milliseconds kEmbeddingBatchDuration = 300ms;
/// The minimum intervals between scans that no event has caused. The second finds writes that
/// inotify does not report, such as those through a hard link in another directory.
constexpr std::chrono::milliseconds kPollingScanInterval = 500ms;
constexpr std::chrono::milliseconds kIdleScanInterval = 60s;

bool has_changed_documents(const UpdateReport& report) {
  return report.added + report.changed + report.removed > 0;
}

RefreshReport complete_refresh(Storage& storage, SourceUpdater& updater,
                               const SourceUpdater::Result& result, const RefreshOptions& options) {
  RefreshReport report{result.report, result.backlog_file_count, count_pending_passages(storage)};
  const size_t max_count = options.max_embedded_passages;
  if (report.pending_passage_count == 0 || max_count == 0 || !is_collection_writable(storage) ||
      (!has_changed_documents(report.update) &&
       report.pending_passage_count / kMaxEmbeddingCallCount > max_count))
    return report;
  try {
    report.update.embedded_passages = updater.embed_passages({.stop = options.stop}, max_count);
  } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the passages stay pending.
  }
  report.pending_passage_count = count_pending_passages(storage);
  return report;
}

bool has_same_limits(const RefreshOptions& left, const RefreshOptions& right) {
  return left.max_bytes == right.max_bytes && left.max_file_count == right.max_file_count &&
         left.extraction_timeout == right.extraction_timeout;
}

class WatchLoop {
 public:
  WatchLoop(Storage& storage, const UpdateOptions& options,
            const std::function<void(const UpdateReport&)>& on_update)
      : storage_(storage),
        on_update_(on_update),
        on_progress_(options.on_progress),
        embeds_passages_(!options.defer_embedding),
        options_(options),
        updater_(storage, true) {
    options_.defer_embedding = true;
    options_.on_progress = {};
  }

  [[noreturn]] void run() {
    for (;;) {
      check_cancellation(options_.stop);
      if (is_update_due()) update_sources();
      const bool has_embedded = embeds_passages_ && !updater_.needs_update() && embed_batch();
      if (updater_.wait_for_change(has_embedded ? 0ms : kStopCheckInterval)) debounce_events();
    }
  }

 private:
  bool is_update_due() {
    const Clock::duration idle_duration = Clock::now() - scan_end_time_;
    const bool is_polling_due =
        idle_duration >= std::max<Clock::duration>(kPollingScanInterval, 5 * idle_scan_duration_);
    if (is_locked_out_) return is_polling_due;
    return updater_.needs_update() ||
           (is_polling_due && (idle_duration >= kIdleScanInterval ||
                               !updater_.is_monitor_reliable() || updater_.has_external_commit()));
  }

  void debounce_events() {
    const Clock::time_point deadline = Clock::now() + kMaxDebounceDelay;
    do {
      std::this_thread::sleep_for(kDebounceInterval);
    } while (updater_.wait_for_change(0ms) && Clock::now() < deadline);
  }

  void update_sources() {
    const Clock::time_point start_time = Clock::now();
    const SourceUpdater::Result result = updater_.update_sources(options_, nullptr);
    scan_end_time_ = Clock::now();
    if (!has_changed_documents(result.report)) idle_scan_duration_ = scan_end_time_ - start_time;
    is_locked_out_ = result.is_locked_out;
    if (is_locked_out_) return;
    if (on_update_ && (is_first_update_ || has_changed_documents(result.report)))
      on_update_(result.report);
    if (!std::exchange(is_first_update_, false)) return;
    // The sources now remember the other options.
    options_ = {.stop = options_.stop,
                .on_skip = options_.on_skip,
                .allow_empty = options_.allow_empty,
                .defer_embedding = true};
  }

  /// Returns false if no passage is pending.
  bool embed_batch() {
    const size_t pending_count = count_pending_passages(storage_);
    if (on_progress_ && embedded_count_ > 0)
      on_progress_(embedded_count_, embedded_count_ + pending_count);
    if (pending_count == 0) {
      embedded_count_ = 0;
      return false;
    }
    const Clock::time_point start_time = Clock::now();
    const size_t count = updater_.embed_passages({.stop = options_.stop}, batch_size_);
    const std::chrono::duration<double> duration = Clock::now() - start_time;
    embedded_count_ += count;
    // Passages differ in length, so the size grows gradually.
    if (count == batch_size_ || duration > kEmbeddingBatchDuration) {
      const double factor = std::min(kEmbeddingBatchDuration / duration, 2.0);
      batch_size_ = std::max<size_t>(std::lround(factor * batch_size_), 1);
    }
    return count > 0;
  }

  Storage& storage_;
  const std::function<void(const UpdateReport&)>& on_update_;
  Progress on_progress_;
  bool embeds_passages_;
  UpdateOptions options_;
  SourceUpdater updater_;
  bool is_first_update_ = true;
  bool is_locked_out_ = false;
  Clock::time_point scan_end_time_;
  /// The duration of the last scan that changed no document.
  Clock::duration idle_scan_duration_{};
  size_t batch_size_ = 4;
  /// Since no passage was last pending.
  size_t embedded_count_ = 0;
};

}  // namespace

RefreshReport refresh_sources(Storage& storage, const RefreshOptions& options) {
  if (options.extraction_timeout < 0ms) {
    throw_error<InvalidArgument>("extraction_timeout is {} ms; expected at least 0",
                                 options.extraction_timeout.count());
  }
  const UpdateOptions update_options{.stop = options.stop, .defer_embedding = true};
  // Threads take turns, so that each sees the changes that another is committing.
  RefreshCache& cache = storage.refresh_cache();
  std::unique_lock lock(cache.mutex, std::defer_lock);
  poll_until(Clock::time_point::max(), [&] {
    check_cancellation(options.stop);
    return lock.try_lock();
  });
  if (!options.monitor) {
    SourceUpdater updater(storage, false);
    return complete_refresh(storage, updater, updater.update_sources(update_options, &options),
                            options);
  }
  if (std::exchange(cache.owner_pid, getpid()) != getpid()) cache.updater.emplace(storage, true);
  SourceUpdater& updater = *cache.updater;
  updater.wait_for_change(0ms);
  SourceUpdater::Result result{{}, cache.backlog_file_count};
  if (updater.needs_update() || !updater.is_monitor_reliable() || updater.has_external_commit() ||
      (cache.backlog_file_count > 0 && !has_same_limits(options, cache.limits))) {
    result = updater.update_sources(update_options, &options);
    cache.limits = options;
    cache.backlog_file_count = result.backlog_file_count;
  }
  return complete_refresh(storage, updater, result, options);
}

void watch_sources(Storage& storage, const UpdateOptions& options,
                   const std::function<void(const UpdateReport&)>& on_update) try {
  if (!is_collection_writable(storage))
    throw_file_error("write", storage.path(), std::make_error_code(std::errc::permission_denied));
  WatchLoop(storage, options, on_update).run();
} catch (const Cancelled&) {
  if (!options.stop.stop_requested()) throw;
}

}  // namespace gnomon::collection
