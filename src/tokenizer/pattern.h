#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/buffer.h"
#include "tokenizer/normalized_string.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {

/// The pattern of a Split pre-tokenizer, or of a Replace normalizer or decoder.
class Pattern {
 public:
  virtual ~Pattern() = default;
  /// Appends the non-overlapping matches in text order. A match may be empty.
  virtual void find_all(std::string_view text, Buffer<Span>& matches) const = 0;
  /// Whether "one two" has the same matches as "one" followed by " two".
  virtual bool supports_windowing() const = 0;
};

std::shared_ptr<const Pattern> make_literal(std::string_view literal);
/// Matches each single character that has `property`.
std::shared_ptr<const Pattern> make_character_class(unicode::Property property);

enum class RegexDialect {
  kOniguruma,  ///< The syntax of tokenizer.json.
  kTiktoken,   ///< `{1,3}+` is possessive; `^` and `$` do not match at line boundaries.
};
std::shared_ptr<const Pattern> make_regex(std::string_view expression,
                                          RegexDialect dialect = RegexDialect::kOniguruma);

/// Returns `text` with each match replaced by `content`.
std::string replace_all(std::string_view text, const Pattern& pattern, std::string_view content);

}  // namespace gnomon::tokenizer
