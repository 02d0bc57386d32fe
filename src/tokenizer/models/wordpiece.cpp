#include <vector>

#include "tokenizer/models/model.h"
#include "tokenizer/trie.h"

namespace gnomon::tokenizer {
namespace {

/// Greedy longest-match-first. A word with any unmatched remainder becomes one unknown token.
class WordPiece final : public Model {
 public:
  WordPiece(std::shared_ptr<const Vocabulary> vocabulary, const WordPieceOptions& options)
      : vocabulary_(std::move(vocabulary)),
        unk_id_(vocabulary_->require_id(options.unk_token, "WordPiece's unk_token")),
        max_input_chars_per_word_(options.max_input_chars_per_word) {
    std::vector<Trie::Entry> initial_entries;
    std::vector<Trie::Entry> continuation_entries;
    // A duplicate token keeps its last id, in the tries as in the vocabulary.
    vocabulary_->for_each([&](std::string_view token, TokenId listed_id) {
      const TokenId id =
          vocabulary_->size() == vocabulary_->id_count() ? listed_id : *vocabulary_->find(token);
      initial_entries.push_back({token, id});
      if (token.starts_with(options.continuing_subword_prefix)) {
        continuation_entries.push_back(
            {token.substr(options.continuing_subword_prefix.size()), id});
      }
    });
    initial_trie_ = Trie(initial_entries);
    continuation_trie_ = Trie(continuation_entries);
  }

  void encode(std::string_view word, const TokenSink& output) const override {
    const size_t initial_token_count = output.ids.size();
    size_t offset = 0;
    if (word.size() <= max_input_chars_per_word_ ||
        unicode::count_characters(word) <= max_input_chars_per_word_) {
      while (offset < word.size()) {
        const auto [end, id] =
            (offset == 0 ? initial_trie_ : continuation_trie_).find_longest_match(word, offset);
        if (end == 0) break;
        output.add_token(id, offset, end);
        offset = end;
      }
    }
    if (offset == word.size()) return;
    output.truncate(initial_token_count);
    output.add_token(unk_id_, 0, word.size());
  }

  /// For a single-token word, one hash lookup is faster than a trie traversal.
  void encode_words(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
                    Buffer<uint32_t>& word_ends) const override {
    for (const auto [begin, end] : words) vocabulary_->prefetch({text + begin, text + end});
    for (const auto [begin, end] : words) {
      const std::string_view word(text + begin, text + end);
      if (const auto word_id =
              word.size() <= max_input_chars_per_word_ ? vocabulary_->find(word) : std::nullopt) {
        ids.push_back(*word_id);
      } else {
        encode(word, {ids});
      }
      word_ends.push_back(static_cast<uint32_t>(ids.size()));
    }
  }

 private:
  std::shared_ptr<const Vocabulary> vocabulary_;
  TokenId unk_id_;
  size_t max_input_chars_per_word_;
  Trie initial_trie_;
  Trie continuation_trie_;
};

}  // namespace

std::shared_ptr<const Model> make_wordpiece(std::shared_ptr<const Vocabulary> vocabulary,
                                            const WordPieceOptions& options) {
  return std::make_shared<WordPiece>(std::move(vocabulary), options);
}

}  // namespace gnomon::tokenizer
