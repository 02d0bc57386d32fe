#include "tokenizer/loaders/pre_tokenizer_steps.h"

#include <algorithm>

#include "tokenizer/byte_encoding.h"

namespace gnomon::tokenizer {

void add_metaspace(std::string_view replacement, PrependScheme scheme, bool split,
                   Components& components) {
  const bool is_first_scheme = scheme == PrependScheme::kFirst;
  components.requires_alignments |= is_first_scheme && !(components.normalizers.empty() &&
                                                         components.pre_tokenizer_steps.empty());
  const bool is_already_split =
      !is_first_scheme && std::ranges::any_of(components.pre_tokenizer_steps,
                                              [](auto& step) { return !!step.pre_tokenizer; });
  const auto add_step = [&](PreTokenizerStep step) {
    step.runs_on_cache_miss |= is_already_split;
    components.pre_tokenizer_steps.push_back(std::move(step));
  };
  // The scanners treat a space like U+2581, so the cache keys are the unescaped words.
  if (scheme != PrependScheme::kNever) {
    add_step({.normalizer = make_prepend({" ", {" ", std::string(replacement)}, is_first_scheme})});
  }
  if (replacement == kMetaspace && split)
    add_step({.pre_tokenizer = make_metaspace_pre_tokenizer(MetaspaceSplitMode::kBeforeEach)});
  if (replacement == kMetaspace && !split) add_safe_split_step(components);
  add_step(
      {.normalizer = make_replace(make_literal(" "), replacement), .runs_on_cache_miss = true});
  if (replacement != kMetaspace && split) {
    add_step({.pre_tokenizer = make_split_pre_tokenizer(make_literal(replacement),
                                                        SplitDelimiterBehavior::kMergedWithNext)});
  }
}

void add_safe_split_step(Components& components) {
  if (const auto split_mode =
          components.model ? components.model->get_safe_split_mode() : std::nullopt) {
    components.pre_tokenizer_steps.push_back(
        {.pre_tokenizer = make_metaspace_pre_tokenizer(*split_mode)});
  }
}

std::shared_ptr<const PreTokenizer> make_regex_pre_tokenizer(std::string_view expression,
                                                             RegexDialect dialect,
                                                             SplitDelimiterBehavior behavior,
                                                             bool invert) {
  // The built-in patterns match every character, so these two settings give the same words.
  const bool keeps_matches = behavior == SplitDelimiterBehavior::kIsolated ||
                             (behavior == SplitDelimiterBehavior::kRemoved && invert);
  for (const BuiltinPattern& builtin : kBuiltinPatterns) {
    const bool is_dialect_compatible =
        builtin.dialect == dialect || builtin.dialect == RegexDialect::kOniguruma;
    if (keeps_matches && is_dialect_compatible && builtin.expression == expression) {
      return make_builtin_pattern_pre_tokenizer(builtin.family);
    }
  }
  return make_split_pre_tokenizer(make_regex(expression, dialect), behavior, invert);
}

}  // namespace gnomon::tokenizer
