#include "keywords/bm25.h"

#include <algorithm>
#include <cmath>

namespace gnomon::keywords {

double compute_idf(size_t document_frequency, size_t row_count) {
  return std::log((row_count + 1.0) / (document_frequency + 0.5));
}

float compute_length_scale(size_t row_count, size_t total_term_count) {
  return static_cast<float>(double{kBm25K1 * kBm25B} * row_count /
                            std::max<size_t>(total_term_count, 1));
}

float SegmentPostings::score_row(size_t row) const {
  const float length_norm = compute_length_norm(length_scale, rows->term_counts[row]);
  float score = 0;
  for (const auto& [weight, list] : terms)
    score += compute_term_score(weight, list.find_frequency(row, rows->keys.size()), length_norm);
  return score;
}

std::vector<float> SegmentPostings::score_all_rows() const {
  std::vector<float> scores(rows->keys.size());
  for (const auto& [weight, list] : terms) {
    for (const auto [row, frequency] : list.postings) {
      scores[row] += compute_term_score(weight, frequency,
                                        compute_length_norm(length_scale, rows->term_counts[row]));
    }
  }
  return scores;
}

size_t SegmentPostings::count_postings() const {
  size_t posting_count = 0;
  for (const TermPostings& term : terms) posting_count += term.list.postings.size();
  return posting_count;
}

}  // namespace gnomon::keywords
