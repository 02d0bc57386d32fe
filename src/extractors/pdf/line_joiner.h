#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "extractors/pdf/layout.h"

namespace gnomon::extractors::pdf {

/// Whether `text` ends with a hyphen that is attached to a word.
bool ends_with_hyphen(std::u32string_view text);

/// Joins the lines of a paragraph. The document's other words decide whether a hyphen at the end
/// of a line is part of its word.
class LineJoiner {
 public:
  explicit LineJoiner(std::span<const Page> pages);
  void append_line(std::u32string& paragraph, std::u32string_view line) const;

 private:
  void count_words(std::u32string_view text);
  size_t get_count(std::u32string_view word) const;
  bool is_compound(std::u32string_view prefix, std::u32string_view suffix) const;

  /// Keyed by the hash of a case-folded word, or of two words and the hyphen between them.
  std::unordered_map<uint64_t, size_t> word_counts_;
};

}  // namespace gnomon::extractors::pdf
