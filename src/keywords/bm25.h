#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "keywords/impacts.h"

/// BM25 with k1 = 1.2, b = 0.75 and Lucene's IDF. A passage's score is the float sum of its term
/// scores in the order of the query's terms, so every code path gives the same bits.
namespace gnomon::keywords {

inline constexpr float kBm25K1 = 1.2F;
inline constexpr float kBm25B = 0.75F;

double compute_idf(size_t document_frequency, size_t row_count);
/// Returns k1 * b / mean term count.
float compute_length_scale(size_t row_count, size_t total_term_count);

/// Returns k1 * (1 - b + b * `term_count` / mean term count).
inline float compute_length_norm(float length_scale, float term_count) {
  return kBm25K1 * (1 - kBm25B) + length_scale * term_count;
}

/// `weight` is IDF * (k1 + 1).
inline float compute_term_score(float weight, float frequency, float length_norm) {
  return weight * frequency / (frequency + length_norm);
}

struct TermPostings {
  /// IDF * (k1 + 1).
  float weight;
  PostingList list;
};

/// One segment's postings for the terms of one query.
struct SegmentPostings {
  /// Returns the score of one row, or 0 if it has none of the terms.
  float score_row(size_t row) const;
  /// Returns `score_row` of every row, in time proportional to the rows and postings.
  std::vector<float> score_all_rows() const;
  size_t count_postings() const;

  const RowTable* rows;
  bool has_removed_rows;
  /// Of the whole collection.
  float length_scale;
  /// The query terms that the segment has, by ascending document frequency in the collection.
  std::vector<TermPostings> terms;
};

}  // namespace gnomon::keywords
