#pragma once

#include <memory>
#include <vector>

#include "collection/versioned.h"
#include "keywords/bm25.h"

/// What keyword searches keep in memory, by segment and by snapshot.
namespace gnomon::collection {

/// One segment's postings. They may include passages that were removed after they were loaded.
struct CachedPostings {
  keywords::RowTable rows;
  size_t total_term_count;
  /// Empty if the buckets are read from the database.
  std::vector<keywords::Bucket> built_buckets;
  /// The buckets that queries have used so far.
  std::unique_ptr<Versioned<keywords::ImpactBucket>[]> buckets;
};

/// The passages of one snapshot, as BM25 counts them.
struct KeywordStatistics {
  struct Segment {
    Versioned<CachedPostings>::Pointer postings;
    /// Ascending. They are neither hits nor part of the statistics.
    std::vector<uint16_t> removed_rows;
  };

  /// Parallel to `Snapshot::segments`.
  std::vector<Segment> segments;
  size_t row_count;
  float length_scale;
};

/// One term's postings in one snapshot.
struct CachedTerm {
  struct Segment {
    size_t index;
    /// Owns what `list` points to.
    Versioned<keywords::ImpactBucket>::Pointer bucket;
    keywords::PostingList list;
  };

  size_t document_frequency;
  /// Those that have the term.
  std::vector<Segment> segments;
};

}  // namespace gnomon::collection
