#pragma once

#include "hub/model_files.h"
#include "tokenizer/pretrained/tokenizer_class.h"

namespace gnomon::tokenizer {

/// Sets `components.vocabulary` from `tokenizer_json` or, if that is null, from the class's
/// vocabulary files. Returns null if there is no such file.
std::optional<VocabularyData> read_class_vocabulary(const TokenizerClass& tokenizer_class,
                                                    const TokenizerSettings& settings,
                                                    const ModelFiles& files, Json tokenizer_json,
                                                    Components& components);

}  // namespace gnomon::tokenizer
