#include "collection/highlights.h"

#include <algorithm>

#include "keywords/bm25.h"

namespace gnomon::collection {

QueryTermCounter::QueryTermCounter(keywords::Analyzer& analyzer, std::string_view query)
    : analyzer_(analyzer) {
  for (const keywords::Term term : analyzer.extract_query_terms(query)) counts_[term] = {};
}

void QueryTermCounter::add_passage(std::string_view text) {
  ++passage_count_;
  for (const keywords::Term term : analyzer_.extract_terms(text)) {
    const auto entry = counts_.find(term);
    if (entry != counts_.end() &&
        std::exchange(entry->second.last_passage, passage_count_) != passage_count_)
      ++entry->second.document_frequency;
  }
}

std::vector<QueryTerm> QueryTermCounter::compute_terms() const {
  std::vector<QueryTerm> terms;
  terms.reserve(counts_.size());
  for (const auto& [term, count] : counts_) {
    const double idf = keywords::compute_idf(count.document_frequency, passage_count_);
    terms.push_back({term, count.document_frequency, static_cast<float>(idf)});
  }
  return terms;
}

Highlighter::Highlighter(keywords::Analyzer& analyzer, std::span<const QueryTerm> terms)
    : analyzer_(analyzer) {
  // A word that is far more common than the query's rarest match, such as "the", is left out.
  constexpr float kMinIdfRatio = 0.2F;
  float max_idf = 0;
  for (const QueryTerm& term : terms) {
    if (term.document_frequency > 0) max_idf = std::max(max_idf, term.idf);
  }
  for (const QueryTerm& term : terms) {
    if (term.idf >= kMinIdfRatio * max_idf) terms_.push_back(term.term);
  }
  std::ranges::sort(terms_);
}

std::vector<Highlight> Highlighter::find_highlights(std::string_view text) const {
  std::vector<Highlight> matches;
  for (const keywords::Token& token : analyzer_.extract_tokens(text)) {
    if (std::ranges::binary_search(terms_, token.term)) matches.push_back({token.begin, token.end});
  }
  std::ranges::sort(matches, {}, &Highlight::begin);
  std::vector<Highlight> highlights;
  for (const Highlight match : matches) {
    if (highlights.empty() || highlights.back().end < match.begin) highlights.push_back(match);
    highlights.back().end = std::max(highlights.back().end, match.end);
  }
  return highlights;
}

}  // namespace gnomon::collection
