#include "collection/snapshot.h"

#include <algorithm>

namespace gnomon::collection {
namespace {

/// Covers the tail with the segments of `previous` and one for the new keys, which is merged with
/// predecessors of up to twice its size, so a search after each write indexes few rows.
void append_tail_segments(const Snapshot* previous, Snapshot& snapshot) {
  auto& segments = snapshot.segments;
  const size_t saved_count = segments.size();
  KeyRange keys{snapshot.commit.tail_key, snapshot.commit.next_key};
  if (previous != nullptr && previous->commit.tail_key == keys.first) {
    std::ranges::copy_if(previous->segments, std::back_inserter(segments),
                         [](const auto& segment) { return segment.record.vector_file.empty(); });
    keys.first = previous->commit.next_key;
  }
  if (keys.first == keys.end) return;
  for (; segments.size() > saved_count; segments.pop_back()) {
    const KeyRange last_keys = segments.back().record.keys;
    if (last_keys.end - last_keys.first >= 2 * (keys.end - keys.first)) break;
    keys.first = last_keys.first;
  }
  segments.push_back({{keys}, std::make_shared<SegmentCache>()});
}

std::shared_ptr<UnsavedVectors> list_unsaved_vectors(sqlite::Database& database,
                                                     const Snapshot* previous) {
  auto unsaved = std::make_shared<UnsavedVectors>();
  for (auto rows = database.query("SELECT key FROM unsaved_vectors ORDER BY key"); rows.next();)
    unsaved->keys.push_back(rows.get_integer(0));
  if (previous != nullptr && previous->unsaved_vectors->keys == unsaved->keys)
    return previous->unsaved_vectors;
  return unsaved;
}

/// `previous` is null, or the snapshot of an ancestor of `commit`.
std::shared_ptr<const Snapshot> create_snapshot(sqlite::Database& database, const Commit& commit,
                                                const Snapshot* previous) {
  auto snapshot = std::make_shared<Snapshot>();
  snapshot->commit = commit;
  std::map<std::string_view, std::shared_ptr<SegmentCache>> previous_caches;
  if (previous != nullptr) {
    snapshot->removed_keys = previous->removed_keys;
    snapshot->value_indexes = previous->value_indexes;
    for (const auto& [record, cache] : previous->segments)
      previous_caches.emplace(record.vector_file, cache);
  } else {
    snapshot->value_indexes = std::make_shared<BoundedMap<Versioned<ValueIndex>>>();
  }
  for (SegmentRecord& record : read_segments(database)) {
    const auto found = previous_caches.find(record.vector_file);
    auto cache = found != previous_caches.end() ? found->second : std::make_shared<SegmentCache>();
    snapshot->segments.push_back({std::move(record), std::move(cache)});
  }
  append_tail_segments(previous, *snapshot);
  snapshot->unsaved_vectors = list_unsaved_vectors(database, previous);
  snapshot->removed_keys.grow(commit.next_key);
  for (auto rows = database.query("SELECT key FROM removals WHERE generation > ?",
                                  {previous != nullptr ? previous->commit.generation : 0});
       rows.next();) {
    snapshot->removed_keys.insert({rows.get_integer(0), rows.get_integer(0) + 1});
  }
  return snapshot;
}

}  // namespace

std::shared_ptr<const Snapshot> SnapshotCache::get_snapshot(sqlite::Database& database,
                                                            FunctionRef<void()> validate) {
  // Freed after the lock is released.
  std::shared_ptr<const Snapshot> previous;
  // Transactions start under the lock, so none sees an earlier commit than `latest_`.
  const std::scoped_lock lock(mutex_);
  const Commit commit = read_last_commit(database);
  if (latest_ && latest_->commit.token == commit.token) return latest_;
  previous = latest_;
  const bool is_ancestor = previous && has_commit(database, previous->commit);
  if (!is_ancestor) validate();
  return latest_ = create_snapshot(database, commit, is_ancestor ? previous.get() : nullptr);
}

}  // namespace gnomon::collection
