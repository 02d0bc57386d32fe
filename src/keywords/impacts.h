#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "keywords/postings.h"

/// An impact is an 8-bit upper bound of a posting's score, in units of weight / kMaxImpact. Impacts
/// exist only in memory, since they depend on the collection's mean passage length.
namespace gnomon::keywords {

inline constexpr float kMaxImpact = 255;
inline constexpr size_t kRowsPerBlock = 64;

/// A common term's impacts by row, for SIMD scans. A row without the term has 0.
struct DenseImpacts {
  /// One cache line.
  struct alignas(kRowsPerBlock) Block {
    uint8_t impacts[kRowsPerBlock];
  };

  Term term;
  uint8_t max_impact;
  std::vector<Block> blocks;
};

/// One term's postings in one segment.
struct PostingList {
  /// Returns 0 if `row` does not have the term. `row_count` is the segment's.
  uint16_t find_frequency(size_t row, size_t row_count) const;

  /// In row order.
  std::span<const Posting> postings;
  /// Parallel to `postings`.
  const uint8_t* impacts = nullptr;
  /// Null unless the term is common in the segment.
  const DenseImpacts* dense = nullptr;
  /// The length scale at which the impacts were computed.
  float length_scale = 0;
};

/// A bucket with the impacts of its postings.
class ImpactBucket {
 public:
  ImpactBucket(Bucket bucket, const RowTable& rows, float length_scale);

  /// Starts to load the memory that `find_list` reads first.
  void prefetch_entry(Term term) const;
  /// The list is empty for an unknown term.
  PostingList find_list(Term term) const;

 private:
  size_t estimate_entry_index(Term term) const;

  Bucket bucket_;
  std::vector<uint8_t> impacts_;
  std::vector<DenseImpacts> dense_impacts_;
  float length_scale_;
};

}  // namespace gnomon::keywords
