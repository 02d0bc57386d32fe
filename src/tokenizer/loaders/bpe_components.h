#pragma once

#include <span>
#include <string_view>

#include "tokenizer/models/bpe.h"
#include "tokenizer/pipeline.h"

/// Shared by the loaders of BPE formats that do not describe a pipeline.
namespace gnomon::tokenizer {

/// `pattern` is the name of a built-in pattern, or a regular expression.
void add_pattern_pre_tokenizer(std::string_view pattern, RegexDialect dialect,
                               Components& components);

/// Sets the model and the decoder. `components.vocabulary` is already set.
void set_byte_level_bpe(std::span<const Merge> merges, BpeOptions options, Components& components);

}  // namespace gnomon::tokenizer
