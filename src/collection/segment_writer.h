#pragma once

#include <vector>

#include "collection/schema.h"
#include "collection/segments.h"

namespace gnomon::collection {

/// Keeps the saved segments consistent with one write transaction. Vector files change before the
/// commit, so no crash leaves a deleted vector in a current file. After a rollback, a changed file
/// fails its checksum comparison, and is rebuilt.
class SegmentWriter {
 public:
  SegmentWriter(Connection& connection, const VectorFormat& format, size_t thread_count,
                std::stop_token stop);

  /// Call before the passages in `keys` are deleted, or their file or its source changes.
  void record_removal(KeyRange keys, int64_t generation);
  /// Call when a pending passage gets its vector.
  void record_new_vector(RowId key);
  /// Writes a new vector file for the segment, if its record still equals `record`.
  void repair_vector_file(const SegmentRecord& record);
  /// Erases the removed rows, saves a large tail, and merges small segments. Updates
  /// `commit.tail_key`.
  void finish(Commit& commit);

 private:
  struct Segment {
    SegmentRecord record;
    std::vector<RowId> removed_keys = {};
    /// The terms of the first `kMaxAnalyzedRemovalCount` removed passages.
    std::vector<keywords::Term> removed_terms = {};
    bool needs_rewrite = false;
    bool has_new_vectors = false;

    int64_t get_live_count() const { return record.row_count - record.removed_count; }
  };

  /// Returns null for a key in the tail.
  Segment* find_segment(RowId key);
  bool should_save_vectors(const Segment& segment);
  void append_tail(Commit& commit);
  void merge_small_segments();
  void erase_postings(const Segment& segment);
  void erase_vectors(Segment& segment);
  void rewrite_segment(SegmentRecord& record);
  void write_vector_file(SegmentRecord& record);
  void delete_segment(const SegmentRecord& record);
  void store_record(const SegmentRecord& record);

  Connection& connection_;
  sqlite::Database& database_;
  VectorFormat format_;
  size_t thread_count_;
  std::stop_token stop_;
  std::vector<Segment> segments_;
};

}  // namespace gnomon::collection
