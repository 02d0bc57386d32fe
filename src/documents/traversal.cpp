#include "documents/traversal.h"

#include <fcntl.h>
#include <fmt/compile.h>

#include <algorithm>
#include <map>
#include <thread>

#include "core/errors.h"
#include "documents/directory_scan.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;

/// Whether two paths refer to the same directory entry, as opposed to links to one inode.
bool is_same_entry(const fs::path& left, const fs::path& right) {
  std::error_code error;
  return left.filename() == right.filename() &&
         fs::equivalent("." / left.parent_path(), "." / right.parent_path(), error);
}

/// Merges the scans of the arguments into one Listing, in order.
class Traversal {
 public:
  explicit Traversal(const TraversalOptions& options) : options_(options) {}

  void visit_argument(const fs::path& path) {
    if (path == "-") return listing_.files.push_back({.path = path, .is_explicit = true});
    if (listing_.directories.contains(path.native())) return;
    DirectoryScan scan{path};
    try {
      struct stat status{};
      if (stat(path.c_str(), &status) != 0) throw_file_error("read", path);
      if (S_ISDIR(status.st_mode)) {
        scan = scan_directory_tree(path, options_);
      } else if (!S_ISREG(status.st_mode) || !options_.is_excluded || !options_.is_excluded(path)) {
        scan.entries.emplace_back(make_scanned_file(path, status, nullptr));
      }
    } catch (const FileError&) {
      if (!options_.skips_argument_errors) throw;
      scan.entries.emplace_back(ScanError{path, std::current_exception()});
    }
    add_entries(scan);
  }

  Listing take_listing() { return std::move(listing_); }

 private:
  void add_entries(DirectoryScan& scan) {
    std::ranges::move(scan.rule_files, std::back_inserter(listing_.rule_files));
    for (DirectoryScan::Entry& entry : scan.entries)
      std::visit([this](auto& value) { this->add_entry(value); }, entry);
    scan.entries = std::vector<DirectoryScan::Entry>();
  }

  void add_entry(const std::unique_ptr<DirectoryScan>& scan) {
    if (scan->is_listed && listing_.directories.insert(scan->path).second && scan->is_mount_point)
      listing_.mount_points.push_back(scan->path);
    add_entries(*scan);
  }

  void add_entry(SkippedEntry& entry) {
    ++(entry.cause == SkipCause::kHidden    ? listing_.hidden_count
       : entry.cause == SkipCause::kSymlink ? listing_.symlink_count
                                            : listing_.ignored_count);
    listing_.skipped_entries.push_back(std::move(entry));
  }

  void add_entry(const ScanError& entry) const try {
    std::rethrow_exception(entry.error);
  } catch (const Error& error) {
    if (options_.on_error) options_.on_error(entry.path, error);
  }

  void add_entry(ScannedFile& file) {
    const std::pair inode(file.device, file.inode);
    const auto [first, last] = file_indices_.equal_range(inode);
    if (!file.source.is_explicit && first != last) return;
    file.source.skips_errors = options_.skips_argument_errors;
    listing_.stable_time = std::max(listing_.stable_time, file.stable_time);
    for (auto link = first; link != last; ++link) {
      SourceFile& listed = listing_.files[link->second];
      if (!is_same_entry(listed.path, file.source.path)) continue;
      listed = std::move(file.source);
      return;
    }
    file_indices_.emplace_hint(last, inode, listing_.files.size());
    listing_.files.push_back(std::move(file.source));
  }

  const TraversalOptions& options_;
  Listing listing_;
  /// Maps (device, inode) to indices into `listing_.files`.
  std::multimap<std::pair<dev_t, ino_t>, size_t> file_indices_;
};

}  // namespace

bool is_mount_point(const fs::path& path, int directory) {
  constexpr uint64_t kMountRoot = 0x2000;  // STATX_ATTR_MOUNT_ROOT, reported since Linux 5.8.
  struct statx status{}, parent_status{};
  if (statx(directory, path.c_str(), AT_SYMLINK_NOFOLLOW, 0, &status) != 0) return false;
  if ((status.stx_attributes_mask & kMountRoot) != 0)
    return (status.stx_attributes & kMountRoot) != 0;
  return statx(directory, (path / "..").c_str(), 0, 0, &parent_status) == 0 &&
         (status.stx_dev_major != parent_status.stx_dev_major ||
          status.stx_dev_minor != parent_status.stx_dev_minor);
}

std::string format_stat_signature(const struct stat& status) {
  const auto &modified = status.st_mtim, &changed = status.st_ctim;
  return fmt::format(FMT_COMPILE("{} {}.{} {}.{}"), status.st_size, modified.tv_sec,
                     modified.tv_nsec, changed.tv_sec, changed.tv_nsec);
}

Listing list_files(std::span<const fs::path> paths, const TraversalOptions& options) {
  Traversal traversal(options);
  for (const fs::path& path : paths) traversal.visit_argument(path);
  return traversal.take_listing();
}

void wait_for_stable_timestamps(const Listing& listing) {
  // The count bounds the wait if the clock is set back.
  for (int i = 0; i < 30 && read_timestamp_clock() < listing.stable_time; ++i)
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
}

}  // namespace gnomon::documents
