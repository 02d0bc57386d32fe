#pragma once

#include <mutex>
#include <optional>

#include "collection/schema.h"
#include "core/polling.h"
#include "documents/change_monitor.h"
#include "gnomon/collection.h"

namespace gnomon::collection {

class Storage;
class UpdatePlan;

/// Updates the remembered sources repeatedly, and tracks whether that is needed. Not thread-safe.
class SourceUpdater {
 public:
  SourceUpdater(Storage& storage, bool uses_monitor);

  struct Result {
    UpdateReport report;
    size_t backlog_file_count = 0;
    /// Whether another call held the index lock, so that nothing was updated.
    bool is_locked_out = false;
  };
  /// Commits the text and keywords of the changed files, within `limits` unless it is null. Never
  /// waits for the index lock, and only counts the backlog of a read-only collection.
  Result update_sources(const UpdateOptions& options, const RefreshOptions* limits);
  /// As `embed_pending_passages`. Its commit does not count for `has_external_commit`.
  size_t embed_passages(const UpdateOptions& options, size_t max_count);

  /// These require the monitor. Consumes the events of the next `timeout` or up to a change, and
  /// returns whether there was one.
  bool wait_for_change(std::chrono::milliseconds timeout);
  /// Whether a change was seen since the last update, or that update has left work undone.
  bool needs_update() const { return needs_update_; }
  /// Whether another writer has committed since the last update, and may have changed the sources.
  bool has_external_commit();
  /// False if files can change without an event.
  bool is_monitor_reliable() const { return monitor_->is_reliable() && !has_unavailable_source_; }

 private:
  void create_plan(std::optional<UpdatePlan>& plan, const UpdateOptions& options);
  void run_plan(UpdatePlan& plan, const UpdateOptions& options, const RefreshOptions* limits,
                Result& result);
  Commit read_commit();

  Storage& storage_;
  std::optional<documents::ChangeMonitor> monitor_;
  Commit last_commit_;
  bool needs_update_ = true;
  bool has_unavailable_source_ = false;
};

/// The state that calls of Collection::refresh share.
struct RefreshCache {
  std::mutex mutex;
  pid_t owner_pid = 0;
  std::optional<SourceUpdater> updater;
  /// The limits and the backlog of the updater's last update.
  RefreshOptions limits;
  size_t backlog_file_count = 0;
};

/// Whether this process may write to the collection.
bool is_collection_writable(const Storage& storage);

}  // namespace gnomon::collection
