#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "collection/keyword_search.h"

namespace gnomon::collection {

/// The evidence for a query in a file's path and in the symbols that a passage defines, in standard
/// deviations of the query's vector scores.
class FileSignals {
 public:
  /// `analyzer` must outlive this object.
  FileSignals(keywords::Analyzer& analyzer, std::string_view query,
              std::span<const QueryTerm> terms);

  /// `path` is relative to the indexed directory.
  double score_path(const std::filesystem::path& path, bool is_code) const;
  /// Whether the query has an identifier that `score_definitions` can find.
  bool has_symbols() const { return !symbols_.empty(); }
  double score_definitions(const std::filesystem::path& path, std::string_view heading,
                           std::string_view text) const;

 private:
  /// A word, or one part of an identifier.
  struct Word {
    keywords::Term term;
    /// ASCII letters are in lower case.
    std::string text;
    /// For a query word, its share of the query's IDF.
    double weight = 0;
  };
  struct Overlap {
    double query_coverage = 0;
    double name_coverage = 0;
  };

  std::vector<Word> split_words(std::string_view text) const;
  Overlap compute_overlap(const std::vector<Word>& name) const;
  static double compute_similarity(const Word& first, const Word& second);
  static bool has_test_word(const std::vector<Word>& words);

  keywords::Analyzer& analyzer_;
  std::vector<Word> query_words_;
  std::vector<std::string> symbols_;
  double definition_weight_;
};

}  // namespace gnomon::collection
