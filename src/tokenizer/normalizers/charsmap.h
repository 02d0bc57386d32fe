#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon::tokenizer {

/// SentencePiece's precompiled_charsmap. Layout: the uint32 byte size of a Darts-clone double-array
/// trie, the trie, and the NUL-terminated replacements that its leaves point to.
class Charsmap {
 public:
  struct Rule {
    size_t size = 0;  ///< Input bytes replaced; 0 if no rule matches.
    std::string_view replacement;
  };

  /// An empty blob has no rules.
  explicit Charsmap(std::string_view blob);

  bool empty() const { return units_.empty(); }
  /// These match a prefix of `text`.
  Rule find_shortest_rule(std::string_view text) const { return find_rule(text, true); }
  Rule find_longest_rule(std::string_view text) const { return find_rule(text, false); }

 private:
  Rule find_rule(std::string_view text, bool stop_at_first) const;

  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace gnomon::tokenizer
