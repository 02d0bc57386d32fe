#include "documents/change_monitor.h"

#include <poll.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <thread>

#include "core/polling.h"

namespace gnomon::documents {
namespace {

constexpr uint32_t kContentEvents = IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB;
constexpr uint32_t kEntryEvents = IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF;
/// Lets the kernel merge a stream of irrelevant events, such as writes to an ignored log.
constexpr std::chrono::milliseconds kEventMergeInterval{10};

/// Whether another host or a daemon can change the files without an inotify event.
bool is_remote_file_system(const std::string& path) {
  // NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, Lustre, GPFS, AFS and VirtualBox.
  constexpr uint32_t kTypes[] = {0x6969,     0x517B,     0xFF534D42, 0xFE534D42,
                                 0x65735546, 0x01021997, 0x00C36400, 0x0BD00BD0,
                                 0x47504653, 0x5346414F, 0x786F4256};
  struct statfs status{};
  return statfs(path.c_str(), &status) == 0 &&
         std::ranges::count(kTypes, static_cast<uint32_t>(status.f_type)) > 0;
}

}  // namespace

ChangeMonitor::ChangeMonitor() : descriptor_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

bool ChangeMonitor::is_reliable() const { return is_open() && !has_remote_path_; }

ChangeMonitor::Watch* ChangeMonitor::add_watch(const std::string& directory, Watches& watches) {
  if (!is_open()) return nullptr;
  const int key = inotify_add_watch(descriptor_.get(), directory.c_str(),
                                    kContentEvents | kEntryEvents | IN_ONLYDIR | IN_EXCL_UNLINK);
  if (key < 0) {
    // Closing releases the watches, whose limit is shared with the user's other programs.
    if (errno == ENOSPC || errno == ENOMEM) descriptor_ = Descriptor(-1);
    return nullptr;
  }
  if (!watches_.contains(key)) has_remote_path_ |= is_remote_file_system(directory);
  watches[key].directory = directory;
  return &watches[key];
}

bool ChangeMonitor::set_paths(MonitoredPaths paths) {
  Watches watches;
  for (const std::string& directory : paths.directories) {
    if (Watch* watch = add_watch(directory, watches)) watch->covers_all_entries = true;
  }
  for (std::filesystem::path path : paths.entries) {
    // A missing directory is monitored as an entry of its parent.
    for (; path.has_relative_path(); path = path.parent_path()) {
      Watch* watch = add_watch(path.parent_path(), watches);
      if (watch == nullptr) continue;
      watch->names.insert(path.filename());
      break;
    }
  }
  if (!is_open()) return false;
  const bool has_new_path = std::ranges::any_of(watches, [&](const auto& entry) {
    const auto previous = watches_.find(entry.first);
    return previous == watches_.end() ||
           (entry.second.covers_all_entries && !previous->second.covers_all_entries) ||
           !std::ranges::includes(previous->second.names, entry.second.names);
  });
  for (const auto& [key, watch] : watches_) {
    if (!watches.contains(key)) inotify_rm_watch(descriptor_.get(), key);
  }
  watches_ = std::move(watches);
  paths_ = std::move(paths);
  return has_new_path;
}

bool ChangeMonitor::wait_for_change(std::chrono::milliseconds timeout) {
  const Clock::time_point deadline = Clock::now() + timeout;
  for (bool is_first = true; !read_events(); is_first = false) {
    const auto remaining = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (remaining.count() <= 0) return false;
    if (!is_first) std::this_thread::sleep_for(std::min(remaining, kEventMergeInterval));
    pollfd request{is_open() ? descriptor_.get() : -1, POLLIN, 0};
    poll(&request, 1, static_cast<int>(remaining.count()));
  }
  return true;
}

bool ChangeMonitor::read_events() {
  // Reading only what is queued now ends even under a continuous stream of events.
  int queued_size = 0;
  if (!is_open() || ioctl(descriptor_.get(), FIONREAD, &queued_size) != 0) return false;
  bool has_change = false;
  alignas(inotify_event) char buffer[16 << 10];
  while (queued_size > 0) {
    const ssize_t size = read(descriptor_.get(), buffer, sizeof buffer);
    if (size <= 0) return true;
    queued_size -= static_cast<int>(size);
    for (ssize_t offset = 0; offset < size && !has_change;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(buffer + offset);
      has_change = is_relevant(event);
      offset += static_cast<ssize_t>(sizeof event + event.len);
    }
  }
  return has_change;
}

bool ChangeMonitor::is_relevant(const inotify_event& event) const {
  if ((event.mask & IN_Q_OVERFLOW) != 0) return true;
  const auto found = watches_.find(event.wd);
  if (found == watches_.end()) return false;
  // The directory itself was moved, deleted or unmounted, or has new attributes.
  if (event.len == 0) return true;
  const Watch& watch = found->second;
  const std::string_view name = event.name;
  if (watch.names.contains(name)) return true;
  if (!watch.covers_all_entries) return false;
  if (name.starts_with('.'))
    return name == ".gitignore" || (name == ".git" && (event.mask & kEntryEvents) != 0);
  const std::filesystem::path path = std::filesystem::path(watch.directory) / name;
  if ((event.mask & kContentEvents) != 0 && paths_.skipped_paths.contains(path.native()))
    return false;
  return !paths_.is_excluded || !paths_.is_excluded(path);
}

}  // namespace gnomon::documents
