#include "collection/source_updater.h"

#include <algorithm>

#include "collection/pending_vectors.h"
#include "collection/update_backlog.h"
#include "collection/update_files.h"
#include "core/files.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

/// Comparing text with its stored hash is far faster than indexing it, so it has its own limit.
constexpr size_t kMaxRefreshVerifiedSize = size_t{256} << 20;

documents::MonitoredPaths list_monitored_paths(const Storage& storage, const UpdatePlan& plan) {
  documents::MonitoredPaths paths{
      .directories = {plan.listing.directories.begin(), plan.listing.directories.end()},
      .entries = plan.listing.rule_files,
      .skipped_paths = {},
      .is_excluded = [&storage](const fs::path& path) { return storage.owns_file(path); }};
  for (const fs::path& root : plan.roots->existing) {
    if (directory_exists(root)) {
      paths.directories.push_back(root);
      continue;
    }
    paths.entries.push_back(root);
    if (std::error_code error; fs::is_symlink(root, error))
      paths.entries.push_back(fs::canonical(root, error));
  }
  std::ranges::copy(plan.roots->missing, std::back_inserter(paths.entries));
  for (const ListingError& entry : plan.listing_errors) paths.directories.push_back(entry.path);
  for (const auto& entry : plan.listing.skipped_entries) paths.skipped_paths.insert(entry.path);
  return paths;
}

/// Mounting a file system causes no event, and neither does the repair of a file that git's rules
/// are read from, if the traversal failed before it listed that file.
bool can_recover_unobserved(const ListingError& entry, const UpdatePlan& plan) {
  if (plan.roots->unconfirmed.contains(entry.path.native())) return false;
  return plan.roots->all.contains(entry.path.native()) ||
         plan.sources->find_unmounted_ancestor(entry.path);
}

bool has_stored_options(const UpdateOptions& options) {
  return options.id_field || !options.text_fields.empty() || options.encoding || options.include ||
         options.exclude;
}

}  // namespace

bool is_collection_writable(const Storage& storage) {
  return !storage.is_temporary_copy() &&
         faccessat(AT_FDCWD, storage.path().c_str(), W_OK, AT_EACCESS) == 0 &&
         faccessat(AT_FDCWD, storage.path().parent_path().c_str(), W_OK, AT_EACCESS) == 0;
}

SourceUpdater::SourceUpdater(Storage& storage, bool uses_monitor) : storage_(storage) {
  if (uses_monitor) monitor_.emplace();
}

Commit SourceUpdater::read_commit() {
  Commit commit;
  storage_.read([&](Connection& connection) { commit = read_last_commit(connection.database()); });
  return commit;
}

bool SourceUpdater::has_external_commit() { return read_commit().token != last_commit_.token; }

bool SourceUpdater::wait_for_change(std::chrono::milliseconds timeout) {
  const bool has_change = monitor_->wait_for_change(timeout);
  needs_update_ |= has_change;
  return has_change;
}

void SourceUpdater::create_plan(std::optional<UpdatePlan>& plan, const UpdateOptions& options) {
  // A directory may change between its listing and its first watch, so it is then listed again.
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (monitor_) monitor_->wait_for_change({});
    plan.emplace(storage_, std::nullopt, options, UpdateMode::kRefresh);
    needs_update_ = monitor_ && monitor_->set_paths(list_monitored_paths(storage_, *plan));
    if (!needs_update_) break;
  }
  last_commit_ = plan->commit;
  has_unavailable_source_ = std::ranges::any_of(plan->listing_errors, [&](const auto& entry) {
    return can_recover_unobserved(entry, *plan);
  });
}

SourceUpdater::Result SourceUpdater::update_sources(const UpdateOptions& options,
                                                    const RefreshOptions* limits) try {
  std::optional<UpdatePlan> plan;
  create_plan(plan, options);
  Result result{plan->count_unlisted_entries()};
  result.report.unchanged += plan->count_unchanged_documents();
  if (!plan->has_changes() && !has_stored_options(options)) return result;
  result.backlog_file_count = count_outdated_files(*plan);
  if (!is_collection_writable(storage_)) return result;
  const FairLock lock(storage_.path(), FairLock::Scope::kIndexRun, std::try_to_lock);
  if (!lock.is_locked()) {
    result.is_locked_out = needs_update_ = true;
    return result;
  }
  if (has_external_commit()) create_plan(plan, options);
  try {
    run_plan(*plan, options, limits, result);
  } catch (const FileError& error) {
    // A full disk must not fail the search that follows a refresh.
    const int code = error.code().value();
    if (limits == nullptr || (code != ENOSPC && code != EDQUOT)) throw;
    needs_update_ = true;
  }
  last_commit_ = read_commit();
  return result;
} catch (...) {
  needs_update_ = true;
  throw;
}

void SourceUpdater::run_plan(UpdatePlan& plan, const UpdateOptions& options,
                             const RefreshOptions* limits, Result& result) {
  verify_touched_files(plan, limits != nullptr ? kMaxRefreshVerifiedSize : kNoLimit,
                       storage_.thread_count(), options.stop);
  size_t deferred_count = 0;
  if (limits != nullptr) {
    deferred_count = defer_excess_files(plan, *limits);
    // A longer timeout would overflow the clock.
    if (const auto timeout = limits->extraction_timeout; timeout < std::chrono::years(1))
      plan.extraction_timeout = {timeout, Clock::now() + timeout / 2};
  }
  const bool has_changes = plan.has_changes();
  if (has_changes || has_stored_options(options))
    result.report = commit_file_texts(storage_, plan, options);
  result.backlog_file_count = deferred_count + plan.timed_out_count;
  // The next update continues with a backlog, until one makes no progress.
  needs_update_ |= has_changes && result.backlog_file_count > 0;
}

size_t SourceUpdater::embed_passages(const UpdateOptions& options, size_t max_count) {
  const size_t count = embed_pending_passages(storage_, options, max_count);
  if (const Commit commit = read_commit();
      count > 0 && commit.generation == last_commit_.generation + 1)
    last_commit_ = commit;
  return count;
}

}  // namespace gnomon::collection
