#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/parallel.h"
#include "embedder/pair_template.h"
#include "tokenizer/sequence_encoder.h"

namespace gnomon::embedder {

/// The sequences of one call. They are tokenized one chunk at a time, which bounds the memory.
/// All methods are thread-safe. An input refers to its constructor's arguments.
class Input {
 public:
  virtual ~Input() = default;

  virtual size_t size() const = 0;
  /// An approximate upper bound, computed without tokenizing.
  virtual size_t estimate_token_count(size_t index) const = 0;
  virtual TokenBatch tokenize(IndexRange chunk, size_t thread_count) const = 0;
  /// The number of leading tokens that are the prompt or a special token before it.
  virtual size_t count_prompt_tokens() const { return 0; }
};

/// Texts, each preceded by `prompt`.
class TextInput final : public Input {
 public:
  TextInput(std::span<const std::string_view> texts, std::string_view prompt,
            const Tokenizer& tokenizer, const EncodeOptions& options);

  size_t size() const override { return texts_.size(); }
  size_t estimate_token_count(size_t index) const override;
  TokenBatch tokenize(IndexRange chunk, size_t thread_count) const override;
  size_t count_prompt_tokens() const override;

 private:
  std::span<const std::string_view> texts_;
  std::string_view prompt_;
  const Tokenizer& tokenizer_;
  EncodeOptions options_;
  tokenizer::SequenceEncoder encoder_;
};

using TextPair = std::pair<std::string_view, std::string_view>;

struct PairFormat {
  /// Precedes the query, or is the template's system message.
  std::string_view prompt;
  const std::optional<PairTemplate>& pair_template;
  /// Removed from the end of each sequence.
  std::optional<TokenId> trailing_padding_id;
};

/// Pairs of a query and a text.
class PairInput final : public Input {
 public:
  PairInput(std::span<const TextPair> pairs, const PairFormat& format, const Tokenizer& tokenizer,
            const EncodeOptions& options);

  size_t size() const override { return pairs_.size(); }
  size_t estimate_token_count(size_t index) const override;
  TokenBatch tokenize(IndexRange chunk, size_t thread_count) const override;

 private:
  /// Restores the template's suffix in truncated sequences, and removes trailing padding.
  TokenBatch adjust_sequence_ends(const TokenBatch& batch) const;

  std::span<const TextPair> pairs_;
  PairFormat format_;
  size_t max_length_;
  tokenizer::SequenceEncoder encoder_;
  /// The tokens with which the template ends.
  std::vector<TokenId> suffix_ids_;
};

/// Sequences that the caller has tokenized.
class TokenInput final : public Input {
 public:
  /// Rejects inconsistent offsets or type ids.
  TokenInput(const TokenBatch& batch, size_t prompt_token_count);

  size_t size() const override { return batch_.size(); }
  size_t estimate_token_count(size_t index) const override { return batch_[index].size(); }
  TokenBatch tokenize(IndexRange chunk, size_t thread_count) const override;
  size_t count_prompt_tokens() const override { return prompt_token_count_; }

 private:
  const TokenBatch& batch_;
  size_t prompt_token_count_;
};

}  // namespace gnomon::embedder
