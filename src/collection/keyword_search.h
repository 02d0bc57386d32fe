#pragma once

#include <optional>
#include <span>
#include <vector>

#include "collection/snapshot.h"
#include "search/hit.h"

namespace gnomon::collection {

struct QueryTerm {
  keywords::Term term;
  /// The number of passages that have the term. It may be 0.
  size_t document_frequency;
  float idf;
};

/// The BM25 scores of one query in one snapshot. `context` must outlive this object.
class KeywordQuery {
 public:
  KeywordQuery(const ReadContext& context, std::string_view query, size_t thread_count);

  /// Returns the exact top `k` of the passages that have any of the terms, among `allowed_keys`.
  std::vector<search::Hit> search(size_t k, const std::optional<KeySet>& allowed_keys) const;
  /// Returns the scores that `search` gives these passages of the snapshot, or 0 without a match.
  std::vector<float> score_keys(std::span<const RowId> keys) const;

  /// The distinct terms by descending IDF, including those that match nothing.
  std::span<const QueryTerm> terms() const { return terms_; }
  /// The sum over `terms()`. It is the score of a passage of mean length that has each term once.
  float get_idf_sum() const;
  /// The number of passages in the snapshot.
  size_t passage_count() const { return passage_count_; }

 private:
  const ReadContext& context_;
  size_t thread_count_;
  size_t passage_count_ = 0;
  std::vector<QueryTerm> terms_;
  /// Own what `segments_` points to.
  std::vector<std::shared_ptr<const void>> owners_;
  /// Parallel to `Snapshot::segments`, or empty if there are no terms.
  std::vector<keywords::SegmentPostings> segments_;
};

}  // namespace gnomon::collection
