#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gnomon/export.h"
#include "gnomon/list_argument.h"
#include "gnomon/progress.h"
#include "gnomon/tokens.h"

namespace gnomon {

namespace tokenizer {
class Pipeline;
}

struct TokenizerOptions {
  /// Whether a vocab.txt tokenizer lowercases its input. Defaults to the setting in
  /// tokenizer_config.json, and is otherwise inferred from the vocabulary.
  std::optional<bool> lowercase = {};
  /// The pre-tokenization pattern of a tiktoken rank file, a vocab.json or a BpeDefinition: "gpt2",
  /// "cl100k", "o200k", "llama3", "qwen2" (which also applies NFC), or a regular expression.
  std::string pattern = {};
  /// Added tokens to match in the input, with their ids. Rejected with a tokenizer.json, as are
  /// `lowercase` and `pattern`.
  std::vector<std::pair<std::string, TokenId>> special_tokens = {};
  /// Thread count for batch encoding; 0 selects default_threads().
  size_t threads = 0;
  DownloadProgress on_download = {};
  /// A branch, tag or commit of a hub model; empty means "main". Rejected with any other source.
  std::string revision = {};
};

/// An in-memory BPE model. The options after `byte_level` have the same meaning as in
/// tokenizer.json.
struct BpeDefinition {
  std::vector<std::pair<std::string, TokenId>> vocabulary;
  /// Sorted by rank, highest priority first.
  std::vector<std::pair<std::string, std::string>> merges;
  /// Defaults to whether the vocabulary contains "Ġ" and "Ċ", GPT-2's symbols for space and
  /// newline.
  std::optional<bool> byte_level = {};
  std::optional<std::string> unk_token = {};
  std::string continuing_subword_prefix = {};
  std::string end_of_word_suffix = {};
  bool fuse_unk = false;
  bool byte_fallback = false;
  bool ignore_merges = false;
};

struct DecodeOptions {
  bool skip_special_tokens = false;
};

/// The truncation strategy. All but `kOff` are those of Hugging Face `tokenizers`.
enum class Truncation {
  kLongestFirst,
  kOnlyFirst,
  kOnlySecond,
  kOff,  ///< A sequence longer than `max_length` throws InvalidArgument.
};
/// Parses "longest_first", "only_first", "only_second" or "off". Throws InvalidArgument otherwise.
GNOMON_API Truncation parse_truncation(std::string_view name);

enum class Side { kRight, kLeft };
/// Parses "right" or "left". Throws InvalidArgument otherwise.
GNOMON_API Side parse_side(std::string_view name);

struct EncodeOptions {
  bool add_special_tokens = true;
  /// The maximum sequence length, including special tokens. If unset, nothing is truncated,
  /// regardless of the truncation settings in the tokenizer file.
  std::optional<size_t> max_length = {};
  Truncation truncation = Truncation::kLongestFirst;
  /// The side from which tokens are removed.
  Side truncation_side = Side::kRight;
  /// Overrides the post-processing template, for example "[CLS] $A [SEP]" for single texts or
  /// "[CLS] $A [SEP] $B:1 [SEP]:1" for pairs. The suffix ":N" sets the type id.
  std::string_view token_template = {};
};

/// Encodes text to the same token ids as Hugging Face `tokenizers`, and decodes them. Copies share
/// one pipeline, and all methods are thread-safe.
class GNOMON_API Tokenizer {
 public:
  /// `source` is a tokenizer file, a model directory or a hub name.
  explicit Tokenizer(const std::string& source, const TokenizerOptions& options = {});
  explicit Tokenizer(const BpeDefinition& definition, const TokenizerOptions& options = {});
  /// For internal use.
  Tokenizer(std::shared_ptr<const tokenizer::Pipeline> pipeline, size_t thread_count);

  std::vector<TokenId> encode(std::string_view text, const EncodeOptions& options = {}) const;
  /// Returns the ids, type ids and byte offsets of one text or pair.
  Encoding encode_with_offsets(std::string_view text, std::optional<std::string_view> pair = {},
                               const EncodeOptions& options = {}) const;
  /// Encodes `texts` in parallel, without padding.
  TokenBatch encode_batch(const TextList& texts, const EncodeOptions& options = {}) const;
  /// Encodes the pairs (`texts[i]`, `pairs[i]`) in parallel. Both lists must have the same size.
  TokenBatch encode_pairs(const TextList& texts, const TextList& pairs,
                          const EncodeOptions& options = {}) const;
  /// Returns `encode(text, options).size()`.
  size_t count_tokens(std::string_view text, const EncodeOptions& options = {}) const;

  /// Returns valid UTF-8, with invalid byte sequences replaced by U+FFFD. Throws InvalidArgument
  /// for an id that is not in the vocabulary.
  std::string decode(const ListArgument<TokenId>& ids, const DecodeOptions& options = {}) const;
  /// Like `decode`, but preserves invalid byte sequences.
  std::string decode_bytes(const ListArgument<TokenId>& ids,
                           const DecodeOptions& options = {}) const;

  /// Returns the largest token id plus 1, including added tokens.
  size_t vocabulary_size() const;
  std::optional<TokenId> token_to_id(std::string_view token) const;
  std::optional<std::string> id_to_token(TokenId id) const;
  /// Returns the maximum thread count for batch encoding.
  size_t threads() const { return threads_; }

  /// For internal use.
  const tokenizer::Pipeline& pipeline() const { return *pipeline_; }

 private:
  std::shared_ptr<const tokenizer::Pipeline> pipeline_;
  size_t threads_;
};

/// Decodes token ids incrementally, and emits only complete UTF-8 characters. For valid text, the
/// concatenated output equals Tokenizer::decode of all the ids. Not thread-safe.
class GNOMON_API StreamDecoder {
 public:
  explicit StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options = {});

  /// Consumes `id`, and returns the newly completed text, which may be empty.
  std::string step(TokenId id);
  /// Returns the remaining buffered text, and resets the decoder.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  DecodeOptions options_;
  std::vector<TokenId> window_;
  /// The length of the already emitted prefix of `window_`, in ids and in decoded bytes.
  size_t context_ids_ = 0;
  size_t context_bytes_ = 0;
};

}  // namespace gnomon
