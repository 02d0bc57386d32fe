#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "documents/descriptor.h"

struct inotify_event;

namespace gnomon::documents {

/// The paths that the result of a traversal depends on.
struct MonitoredPaths {
  /// Their visible entries and their .gitignore are monitored, but not recursively.
  std::vector<std::string> directories;
  /// Single entries, which may be hidden or missing.
  std::vector<std::filesystem::path> entries;
  /// Entries of `directories` whose content and attributes do not matter.
  std::unordered_set<std::string> skipped_paths;
  /// Optional. No event matters for a path for which it returns true.
  std::function<bool(const std::filesystem::path&)> is_excluded;
};

/// Detects through inotify that a traversal may now give another result. Not thread-safe.
class ChangeMonitor {
 public:
  ChangeMonitor();

  /// Replaces the monitored paths. Returns whether any is new, in which case it may have changed
  /// unobserved since the caller listed it.
  bool set_paths(MonitoredPaths paths);
  /// Consumes the queued events, and returns whether one is relevant or the queue has overflowed.
  /// Waits up to `timeout` for that.
  bool wait_for_change(std::chrono::milliseconds timeout);
  /// False if changes can go unobserved: an inotify limit was reached, a path is on a network or
  /// FUSE file system, or this is a forked child. The caller must then poll.
  bool is_reliable() const;

 private:
  struct Watch {
    std::string directory;
    bool covers_all_entries = false;
    std::set<std::string, std::less<>> names;
  };
  using Watches = std::map<int, Watch>;

  /// Returns null if `directory` is missing or inaccessible, or the monitor has failed.
  Watch* add_watch(const std::string& directory, Watches& watches);
  bool read_events();
  bool is_relevant(const inotify_event& event) const;
  bool is_open() const { return descriptor_.is_open() && getpid() == owner_pid_; }

  Descriptor descriptor_;
  pid_t owner_pid_ = getpid();
  bool has_remote_path_ = false;
  /// By watch descriptor.
  Watches watches_;
  MonitoredPaths paths_;
};

}  // namespace gnomon::documents
