#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "collection/keyword_search.h"
#include "gnomon/passages.h"

namespace gnomon::collection {

/// Computes the IDF of a query's terms over passages that have no inverted index.
class QueryTermCounter {
 public:
  /// `analyzer` must outlive this object.
  QueryTermCounter(keywords::Analyzer& analyzer, std::string_view query);

  void add_passage(std::string_view text);
  std::vector<QueryTerm> compute_terms() const;

 private:
  struct Count {
    size_t document_frequency = 0;
    /// The value of `passage_count_` at the term's last occurrence.
    size_t last_passage = 0;
  };

  keywords::Analyzer& analyzer_;
  std::unordered_map<keywords::Term, Count> counts_;
  size_t passage_count_ = 0;
};

/// Finds the words of a query in its hits.
class Highlighter {
 public:
  /// `analyzer` must outlive this object.
  Highlighter(keywords::Analyzer& analyzer, std::span<const QueryTerm> terms);

  std::vector<Highlight> find_highlights(std::string_view text) const;

 private:
  keywords::Analyzer& analyzer_;
  /// Ascending.
  std::vector<keywords::Term> terms_;
};

}  // namespace gnomon::collection
