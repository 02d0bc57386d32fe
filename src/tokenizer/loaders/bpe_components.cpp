#include "tokenizer/loaders/bpe_components.h"

#include <algorithm>

#include "tokenizer/loaders/pre_tokenizer_steps.h"

namespace gnomon::tokenizer {

void add_pattern_pre_tokenizer(std::string_view pattern, RegexDialect dialect,
                               Components& components) {
  const auto builtin = std::ranges::find(kBuiltinPatterns, pattern, &BuiltinPattern::name);
  if (pattern == "qwen2") components.normalizers.push_back(make_unicode_form(UnicodeForm::kNfc));
  // tiktoken discards the text that the pattern does not match.
  const bool removes_unmatched = dialect == RegexDialect::kTiktoken;
  components.pre_tokenizer_steps.push_back(
      {.pre_tokenizer =
           builtin != kBuiltinPatterns.end()
               ? make_builtin_pattern_pre_tokenizer(builtin->family)
               : make_regex_pre_tokenizer(pattern, dialect,
                                          removes_unmatched ? SplitDelimiterBehavior::kRemoved
                                                            : SplitDelimiterBehavior::kIsolated,
                                          removes_unmatched)});
}

void set_byte_level_bpe(std::span<const Merge> merges, BpeOptions options, Components& components) {
  options.byte_level = true;
  components.model = make_bpe(components.vocabulary, merges, options);
  components.accepts_invalid_utf8 = true;
  components.decoder = decoders::make_byte_level();
}

}  // namespace gnomon::tokenizer
