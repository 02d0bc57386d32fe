#pragma once

#include "formats/json.h"
#include "tokenizer/models/merge_table.h"
#include "tokenizer/pipeline.h"

/// Readers for the sections of tokenizer.json. Each appends to `components`; a null `node` means
/// that the section is absent.
namespace gnomon::tokenizer::json {

void read_normalizer(Json node, Components& components);
void read_pre_tokenizer(Json node, bool is_byte_level_model, Components& components);
void read_model(Json node, bool is_byte_level, size_t thread_count, Components& components);
void read_post_processor(Json node, Components& components);
DecoderSteps read_decoder(Json node);

/// Returns "BPE", "WordPiece", "Unigram" or "WordLevel". Infers the type if an old file omits it.
std::string_view get_model_type(Json model);
std::vector<Merge> read_merges(Json model, const Vocabulary& vocabulary,
                               std::string_view continuing_subword_prefix, size_t thread_count = 1);
/// Decodes the base64 `precompiled_charsmap` of a Precompiled normalizer.
std::string read_charsmap(Json normalizer);
/// Reads {"String": ...} or {"Regex": ...}.
std::shared_ptr<const Pattern> read_pattern(Json node);
std::string_view read_character(Json node);
TokenId read_id(Json node);
[[noreturn]] void reject_type(Json component);

}  // namespace gnomon::tokenizer::json
