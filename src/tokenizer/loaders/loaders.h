#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "formats/json.h"
#include "gnomon/tokenizer.h"
#include "hub/model_files.h"
#include "tokenizer/models/merge_table.h"
#include "tokenizer/pipeline.h"

namespace gnomon::tokenizer {

/// `source` is a file in any supported format, a directory, or a hub model name.
Components load_components(const std::string& source, const TokenizerOptions& options);
std::optional<Components> load_if_present(const ModelFiles& files, const TokenizerOptions& options);
/// Returns the file that `load_if_present` reads.
std::optional<std::filesystem::path> find_tokenizer_file(const ModelFiles& files);

/// The settings that a vocabulary file lacks: the caller's options, and the tokenizer_config.json
/// in the same directory.
struct LoadContext {
  const TokenizerOptions& options;
  JsonDocument config;
  /// The lowercase tokenizer class or model type, such as "roberta"; empty if unspecified.
  std::string tokenizer_family;
};

Components read_tokenizer_json(Json root, size_t thread_count = 1);
Components read_vocab_txt(const std::filesystem::path& path, const LoadContext& context);
Components read_vocab_json(Json vocabulary, const std::filesystem::path& merges_path,
                           const LoadContext& context);
Components read_tiktoken(const std::filesystem::path& path, const LoadContext& context);
Components read_sentencepiece(const std::filesystem::path& path, const LoadContext& context);
Components build_bpe(const BpeDefinition& definition, const TokenizerOptions& options);

/// Reads a JSON object that maps tokens to ids.
std::shared_ptr<Vocabulary> read_vocabulary(Json tokens);
/// Reads a text file with one token per line.
std::shared_ptr<Vocabulary> read_vocabulary_lines(const std::filesystem::path& path);
std::vector<Merge> read_merges_txt(const std::filesystem::path& path, const Vocabulary& vocabulary);
/// Splits a merge written as "left right". Returns null for any other line.
std::optional<std::pair<std::string_view, std::string_view>> split_merge(std::string_view line);

/// Reads an entry of added_tokens or added_tokens_decoder, or a string.
AddedToken read_added_token(Json token, bool is_special_by_default = true);
/// Parses the key of an entry of added_tokens_decoder.
TokenId parse_id_key(Json token);
/// Adds the added tokens and special tokens of `context`, and sets the padding token.
void add_configured_tokens(const LoadContext& context, Components& components);
/// Returns the configured token for a `key` such as "unk_token", or else `default_token`, which is
/// registered as special if it is in the vocabulary.
std::string resolve_special_token(const LoadContext& context, std::string_view key,
                                  std::string_view default_token, Components& components);
/// Sets the post-processor from add_bos_token and add_eos_token.
void set_configured_post_processor(const LoadContext& context, Components& components);

}  // namespace gnomon::tokenizer
