#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "collection/keyword_cache.h"
#include "collection/schema.h"
#include "collection/segments.h"
#include "collection/value_index.h"
#include "collection/versioned.h"

namespace gnomon::collection {

struct CachedVectors {
  /// Null if the key range has no saved vectors.
  std::shared_ptr<const search::Segment> segment;
  /// The checksum of the file that `segment` reads. Empty if `segment` is in memory.
  std::string checksum;
};

template <class T>
struct PerDevice {
  /// Also releases the other device's value.
  Versioned<T>& select_device(bool is_on_gpu) {
    (is_on_gpu ? cpu : gpu).clear();
    return is_on_gpu ? gpu : cpu;
  }

  Versioned<T> cpu;
  Versioned<T> gpu;
};

/// The cached indexes of one segment, shared by successive snapshots.
struct SegmentCache {
  PerDevice<CachedVectors> vectors;
  Versioned<CachedPostings> postings;
};

/// The vectors that pending passages have received, and that are in no segment's vector index.
/// Successive snapshots with the same `keys` share it.
struct UnsavedVectors {
  /// Ascending.
  std::vector<RowId> keys;
  PerDevice<search::SegmentViews> views;
};

/// One field's values at a snapshot: an index that was loaded earlier, and the documents that have
/// changed since.
struct FieldView {
  Versioned<ValueIndex>::Pointer base;
  std::vector<KeyRange> changed_keys;
  ValueIndex changed_values;
};

/// The in-memory indexes of one commit. Their content is loaded on first use, through a
/// transaction that sees this commit.
struct Snapshot {
  struct Segment {
    SegmentRecord record;
    std::shared_ptr<SegmentCache> cache;
  };

  Commit commit;
  /// The saved segments, then the tail, in key order.
  std::vector<Segment> segments;
  std::shared_ptr<UnsavedVectors> unsaved_vectors;
  /// Includes each removed passage that a segment may contain.
  KeySet removed_keys;
  /// Shared with the snapshots of earlier and later commits.
  std::shared_ptr<BoundedMap<Versioned<ValueIndex>>> value_indexes;
  mutable BoundedMap<Versioned<FieldView>> field_views;
  /// The passages by which hybrid search standardizes vector scores.
  mutable Versioned<std::vector<RowId>> sample_keys;
  mutable Versioned<KeywordStatistics> keyword_statistics;
  /// Keyed by the bytes of a term.
  mutable BoundedMap<Versioned<CachedTerm>> keyword_terms;
};

/// A read transaction with its snapshot.
struct ReadContext {
  Connection& connection;
  const Snapshot& snapshot;
  const std::stop_token& stop;
};

class SnapshotCache {
 public:
  /// Returns the snapshot of the latest commit. This must be the transaction's first read.
  /// `validate` runs before a snapshot is created that does not descend from the previous one.
  std::shared_ptr<const Snapshot> get_snapshot(sqlite::Database& database,
                                               FunctionRef<void()> validate);

 private:
  std::mutex mutex_;
  std::shared_ptr<const Snapshot> latest_;
};

}  // namespace gnomon::collection
