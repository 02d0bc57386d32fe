#pragma once

#include <string_view>
#include <vector>

#include "tokenizer/pipeline.h"

/// Converts pre-tokenizers to pipeline steps, ordered to minimize the work before the word cache.
namespace gnomon::tokenizer {

enum class PrependScheme { kAlways, kFirst, kNever };

/// `components.model`, if set, determines whether text can be split at spaces when `split` is
/// false.
void add_metaspace(std::string_view replacement, PrependScheme scheme, bool split,
                   Components& components);

/// For a pipeline that would pass unsplit text to the model: adds a step that splits it into
/// cacheable words, if no token can span the split points.
void add_safe_split_step(Components& components);

/// Returns a Split pre-tokenizer, or the equivalent SIMD scanner for a built-in pattern.
std::shared_ptr<const PreTokenizer> make_regex_pre_tokenizer(std::string_view expression,
                                                             RegexDialect dialect,
                                                             SplitDelimiterBehavior behavior,
                                                             bool invert);

}  // namespace gnomon::tokenizer
