#pragma once

#include <optional>
#include <span>

#include "keywords/normalizer.h"
#include "keywords/stemmer.h"
#include "keywords/token.h"

namespace gnomon::keywords {

/// The rules that turn text into tokens, without Analyzer's cache. For one thread at a time.
class WordSplitter {
 public:
  /// The result is valid until the next call. `text` is smaller than 4 GiB. In a query, a word
  /// keeps its trailing digits, so that "room7" does not match every "room".
  const std::vector<Token>& split_text(std::string_view text, bool is_query = false);

 private:
  /// Each level joins units of the level before it, and each unit is a token.
  enum class Level {
    kPart,        ///< "HTTP", "Server", "max", "retry"
    kWord,        ///< "HTTPServer"
    kIdentifier,  ///< "max_retry", "max-retry"
    kDottedName,  ///< "HTTPServer.max_retry"
  };

  // Positions are indices into `graphemes_`. A function that splits returns the end position.
  size_t split_ngrams(size_t begin);
  size_t split_unit(Level level, size_t begin);
  size_t split_part(size_t begin);
  std::optional<size_t> find_next_unit(Level level, size_t position) const;
  bool is_part_boundary(size_t position) const;
  void add_versions(size_t begin, size_t end);
  void add_prefix(size_t begin, size_t end);
  void add_token(size_t begin, size_t end);

  // A position outside the text is a separator.
  GraphemeClass get_type(size_t position) const;
  char32_t get_base(size_t position) const;

  Normalizer normalizer_;
  Stemmer stemmer_;
  std::span<const Grapheme> graphemes_;
  bool is_query_ = false;
  std::string word_;
  std::vector<Token> tokens_;
};

}  // namespace gnomon::keywords
