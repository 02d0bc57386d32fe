#pragma once

#include <memory>
#include <string_view>

#include "core/buffer.h"
#include "tokenizer/normalized_string.h"
#include "tokenizer/pre_tokenizers/builtin_patterns.h"

namespace gnomon::tokenizer {

/// Splits text into the words that the model encodes independently.
class PreTokenizer {
 public:
  virtual ~PreTokenizer() = default;

  /// Appends the non-empty words of `text`, which must be non-empty and point into a Buffer.
  virtual void split(std::string_view text, Buffer<Span>& words) const = 0;

  /// Whether "one two" gives the same words as "one" followed by " two", so that long texts can be
  /// processed in windows.
  virtual bool supports_windowing() const = 0;
};

/// BertPreTokenizer: removes whitespace and isolates each punctuation character.
std::shared_ptr<const PreTokenizer> make_bert_pre_tokenizer();
/// WhitespaceSplit: splits on whitespace and removes it.
std::shared_ptr<const PreTokenizer> make_whitespace_split_pre_tokenizer();
/// The split points of a Metaspace pre-tokenizer, for which a space and U+2581 are equivalent.
enum class MetaspaceSplitMode {
  kBeforeEach,
  kBeforeRuns,
  /// Also between an ASCII letter and an ASCII non-letter, except after a space.
  kBeforeRunsAndAroundLetters,
};
std::shared_ptr<const PreTokenizer> make_metaspace_pre_tokenizer(MetaspaceSplitMode mode);
std::shared_ptr<const PreTokenizer> make_builtin_pattern_pre_tokenizer(
    BuiltinPattern::Family family);

/// Whitespace: the matches of `\w+|[^\w\s]+`.
std::shared_ptr<const PreTokenizer> make_whitespace_pre_tokenizer();
std::shared_ptr<const PreTokenizer> make_unicode_scripts_pre_tokenizer();
std::shared_ptr<const PreTokenizer> make_fixed_length_pre_tokenizer(size_t length);

/// How Split treats a delimiter.
enum class SplitDelimiterBehavior {
  kRemoved,
  kIsolated,
  kMergedWithPrevious,
  kMergedWithNext,
  kContiguous
};
/// With `invert`, the delimiters are the text between the matches.
std::shared_ptr<const PreTokenizer> make_split_pre_tokenizer(std::shared_ptr<const Pattern> pattern,
                                                             SplitDelimiterBehavior behavior,
                                                             bool invert = false);

}  // namespace gnomon::tokenizer
