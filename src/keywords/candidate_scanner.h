#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/function_ref.h"
#include "keywords/bm25.h"

namespace gnomon::keywords {

/// Receives a block of kRowsPerBlock rows and a bit mask of its candidates. Returns the threshold
/// for the remaining rows.
using CandidateVisitor = FunctionRef<float(size_t block, uint64_t row_mask)>;

/// A term with dense impacts, as the scan kernel reads it.
struct DenseTerm {
  const DenseImpacts* dense;
  /// Converts an impact to an upper bound of the term's score.
  float impact_weight;
  /// An upper bound of the sum of this term and all later ones.
  float remaining_bound;
};

/// Finds the rows of a segment whose score can reach a threshold, from sums of impacts.
///
/// Rare terms are added term-at-a-time into one accumulator per row. Common terms follow by block,
/// and as in MaxScore, a block is abandoned once its best sum plus the bounds of the remaining
/// terms is below the threshold.
class CandidateScanner {
 public:
  /// Visits each candidate once, in no particular order. `threshold` must be positive.
  void scan_segment(const SegmentPostings& segment, float threshold, CandidateVisitor visit);

 private:
  /// By row. They are zero between calls.
  std::vector<float> accumulators_;
  std::vector<DenseTerm> dense_terms_;
};

}  // namespace gnomon::keywords
