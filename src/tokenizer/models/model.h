#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "tokenizer/normalized_string.h"
#include "tokenizer/pre_tokenizers/pre_tokenizer.h"
#include "tokenizer/vocabulary.h"

namespace gnomon::tokenizer {

/// The output buffers for tokens. `offsets` is null unless the caller requests offsets.
struct TokenSink {
  Buffer<TokenId>& ids;
  Buffer<Span>* offsets = nullptr;

  void add_token(TokenId id, size_t begin, size_t end) const {
    ids.push_back(id);
    if (offsets != nullptr)
      offsets->push_back({static_cast<uint32_t>(begin), static_cast<uint32_t>(end)});
  }
  void truncate(size_t token_count) const {
    ids.truncate(token_count);
    if (offsets != nullptr) offsets->truncate(token_count);
  }
};

/// Tokenizes one word at a time.
class Model {
 public:
  virtual ~Model() = default;
  /// Appends the tokens of the non-empty `word`, with byte offsets relative to `word`.
  virtual void encode(std::string_view word, const TokenSink& output) const = 0;
  /// Appends the ids of `words`, which are spans of `text`, and appends `ids.size()` to `word_ends`
  /// after each word.
  virtual void encode_words(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
                            Buffer<uint32_t>& word_ends) const {
    for (const auto [begin, end] : words) {
      encode({text + begin, end - begin}, {ids});
      word_ends.push_back(static_cast<uint32_t>(ids.size()));
    }
  }
  /// Returns the split points that never change a word's tokens, or null if there are none.
  virtual std::optional<MetaspaceSplitMode> get_safe_split_mode() const { return std::nullopt; }
  virtual bool is_bpe() const { return false; }
};

struct WordPieceOptions {
  std::string_view unk_token = "[UNK]";
  std::string_view continuing_subword_prefix = "##";
  size_t max_input_chars_per_word = 100;  ///< In code points.
};
std::shared_ptr<const Model> make_wordpiece(std::shared_ptr<const Vocabulary> vocabulary,
                                            const WordPieceOptions& options);

std::shared_ptr<const Model> make_wordlevel(std::shared_ptr<const Vocabulary> vocabulary,
                                            std::string_view unk_token);

struct UnigramOptions {
  /// `[id_count]`: log probabilities. NaN for a piece that is never matched.
  std::vector<double> scores = {};
  TokenId unk_id = kNoToken;
  double unk_score = 0;
  bool byte_fallback = false;
  /// Accumulates scores in float and gives each byte piece its own offsets, as SentencePiece does.
  bool is_sentencepiece = false;
};
std::shared_ptr<const Model> make_unigram(std::shared_ptr<const Vocabulary> vocabulary,
                                          UnigramOptions options);

}  // namespace gnomon::tokenizer
