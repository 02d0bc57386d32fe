#pragma once

#include <vector>

#include "hub/model_files.h"
#include "tokenizer/pretrained/tokenizer_class.h"

namespace gnomon::tokenizer {

/// Merges into `components.added_tokens` the tokens of `added_tokens_decoder`, or else of
/// added_tokens.json and `tokenizer_json`, and then the special tokens. Every token gets an id: as
/// in `transformers`, the saved ids determine only the order.
void register_added_tokens(const ClassContext& context, const ModelFiles& files,
                           Json tokenizer_json, Components& components);

}  // namespace gnomon::tokenizer
