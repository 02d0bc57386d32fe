#include "tokenizer/models/bpe.h"

#include <algorithm>
#include <array>

#include "core/errors.h"
#include "tokenizer/byte_encoding.h"
#include "tokenizer/models/byte_fallback.h"
#include "tokenizer/models/byte_level_symbols.h"
#include "tokenizer/unicode.h"
#include "tokenizer/word_list.h"

namespace gnomon::tokenizer {
namespace {

/// Returns `[id_count]` words, which are empty for an unused id or a token outside the alphabet.
WordList decode_byte_level_tokens(const Vocabulary& vocabulary) {
  WordList tokens;
  Span* spans = tokens.words.reset(vocabulary.id_count());
  std::fill_n(spans, vocabulary.id_count(), Span{0, 0});
  tokens.bytes.prepare_append(8 * vocabulary.size());
  vocabulary.for_each([&](std::string_view token, TokenId id) {
    spans[id].begin = static_cast<uint32_t>(tokens.bytes.size());
    if (const char* end = decode_byte_level(token, tokens.bytes.prepare_append(token.size())))
      tokens.bytes.set_end(end);
    spans[id].end = static_cast<uint32_t>(tokens.bytes.size());
  });
  return tokens;
}

class Bpe final : public Model {
 public:
  Bpe(std::shared_ptr<const Vocabulary> vocabulary, std::span<const Merge> merges,
      BpeOptions options)
      : vocabulary_(std::move(vocabulary)),
        merge_table_(merges),
        options_(std::move(options)),
        has_affixes_(!options_.continuing_subword_prefix.empty() ||
                     !options_.end_of_word_suffix.empty()),
        unk_id_(options_.unk_token ? find_id(*options_.unk_token) : kNoToken),
        byte_fallback_(*vocabulary_, options_.byte_fallback),
        alphabet_ids_(options_.byte_level ? 256 : 0x10000, kNoToken) {
    vocabulary_->for_each([&](std::string_view token, TokenId /*id*/) {
      if (token.empty() || unicode::decode_character(token, 0).size != token.size()) return;
      size_t alphabet_index = unicode::decode_character(token, 0).code_point;
      if (options_.byte_level) {
        const auto byte = decode_byte_level(token);
        alphabet_index = byte ? static_cast<uint8_t>(byte->front()) : alphabet_ids_.size();
      }
      if (alphabet_index < alphabet_ids_.size()) alphabet_ids_[alphabet_index] = find_id(token);
    });
    const WordList token_bytes =
        options_.byte_level ? decode_byte_level_tokens(*vocabulary_) : WordList();
    if (options_.byte_level && options_.ignore_merges) index_decoded_tokens(token_bytes);
    if (options_.byte_level && !has_affixes_ && std::ranges::count(alphabet_ids_, kNoToken) == 0) {
      symbolizer_.emplace(token_bytes, alphabet_ids_, merges, merge_table_);
    }
    safe_split_mode_ = compute_safe_split_mode(merges);
  }

  void encode(std::string_view word, const TokenSink& output) const override {
    const Span word_span = {0, static_cast<uint32_t>(word.size())};
    merge_each_word(word.data(), {&word_span, 1}, [&](std::span<const Symbol> symbols) {
      size_t offset = 0;
      for (const auto [id, size] : symbols) {
        output.add_token(id, offset, offset + size);
        offset += size;
      }
    });
  }

  void encode_words(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
                    Buffer<uint32_t>& word_ends) const override {
    merge_each_word(text, words, [&](std::span<const Symbol> symbols) {
      ids.set_end(
          std::ranges::transform(symbols, ids.prepare_append(symbols.size()), &Symbol::id).out);
      word_ends.push_back(static_cast<uint32_t>(ids.size()));
    });
  }

  std::optional<MetaspaceSplitMode> get_safe_split_mode() const override {
    return safe_split_mode_;
  }
  bool is_bpe() const override { return true; }

 private:
  /// A split point is safe if no merge joins the characters on its two sides, and one of them
  /// always has a token, so that unknown characters are neither fused nor dropped across it.
  std::optional<MetaspaceSplitMode> compute_safe_split_mode(std::span<const Merge> merges) const {
    if (options_.byte_level || has_affixes_ || options_.ignore_merges || unk_id_ == kNoToken ||
        find_id(kMetaspace) == kNoToken) {
      return std::nullopt;
    }
    const auto is_letter = [](char c) { return unicode::is_ascii_letter(static_cast<uint8_t>(c)); };
    bool can_split_around_letters = true;
    for (char c = 'A'; c <= 'z'; ++c)
      can_split_around_letters &= !is_letter(c) || alphabet_ids_[c] != kNoToken;
    for (const Merge& merge : merges) {
      const std::string_view left = (*vocabulary_)[merge.left];
      const std::string_view right = (*vocabulary_)[merge.right];
      // A byte piece's text is not the byte that it represents.
      if (left.empty() || right.empty() || parse_byte_piece(left) || parse_byte_piece(right) ||
          merge.left == unk_id_ || merge.right == unk_id_ ||
          (right.starts_with(kMetaspace) && !left.ends_with(kMetaspace))) {
        return std::nullopt;
      }
      const bool is_ascii = ((left.back() | right.front()) & 0x80) == 0;
      can_split_around_letters &= !is_ascii || is_letter(left.back()) == is_letter(right.front());
    }
    return can_split_around_letters ? MetaspaceSplitMode::kBeforeRunsAndAroundLetters
                                    : MetaspaceSplitMode::kBeforeRuns;
  }

  TokenId find_id(std::string_view token) const {
    return vocabulary_->find(token).value_or(kNoToken);
  }

  void index_decoded_tokens(const WordList& token_bytes) {
    const bool has_unique_ids = vocabulary_->size() == vocabulary_->id_count();
    std::vector<Vocabulary::Entry> entries;
    entries.reserve(vocabulary_->size());
    vocabulary_->for_each([&](std::string_view token, TokenId id) {
      if (!token_bytes[id].empty())
        entries.push_back(
            {token_bytes[id], static_cast<size_t>(has_unique_ids ? id : find_id(token))});
    });
    decoded_vocabulary_ = Vocabulary(entries.size());
    decoded_vocabulary_.add_all(entries);
  }

  /// Calls `on_word` with the merged symbols of each word, in order. With `ignore_merges`, a word
  /// that is a token is not merged.
  template <class Callback>
  void merge_each_word(const char* text, std::span<const Span> words,
                       const Callback& on_word) const {
    thread_local std::pair<Buffer<Symbol>, Buffer<SymbolRange>> scratch;
    auto& [symbols, ranges] = scratch;
    symbols.clear();
    ranges.clear();
    const Vocabulary& whole_words = options_.byte_level ? decoded_vocabulary_ : *vocabulary_;
    if (options_.ignore_merges) {
      for (const auto [begin, end] : words) whole_words.prefetch({text + begin, end - begin});
    }
    for (const auto [begin, end] : words) {
      const std::string_view word(text + begin, end - begin);
      const auto symbol_begin = static_cast<uint32_t>(symbols.size());
      if (const auto word_id = options_.ignore_merges ? whole_words.find(word) : std::nullopt) {
        symbols.push_back({*word_id, end - begin});
      } else if (symbolizer_) {
        symbols.set_end(symbolizer_->split_word(word, symbols.prepare_append(word.size())));
      } else {
        split_into_symbols(word, symbols);
      }
      ranges.push_back({symbol_begin, static_cast<uint32_t>(symbols.size()) - symbol_begin});
    }
    merge_words(merge_table_, symbols.data(), ranges);
    for (const auto [symbol_begin, symbol_count] : ranges)
      on_word(std::span(symbols.data() + symbol_begin, symbol_count));
    symbols.release_if_large();
  }

  /// Returns the vocabulary's form of the byte or character at `offset`, including affixes.
  std::string make_alphabet_token(std::string_view word, size_t offset, size_t size) const {
    const std::string_view character = word.substr(offset, size);
    if (!has_affixes_ && !options_.byte_level) return std::string(character);
    return (offset > 0 ? options_.continuing_subword_prefix : "") +
           (options_.byte_level ? encode_byte_level(character) : std::string(character)) +
           (offset + size == word.size() ? options_.end_of_word_suffix : "");
  }

  void split_into_symbols(std::string_view word, Buffer<Symbol>& symbols) const {
    uint32_t pending_unk_size = 0;  // As in `tokenizers`, flushed at the next known character.
    const auto flush_unk = [&] {
      if (pending_unk_size > 0)
        symbols.push_back({require_unk_id(), std::exchange(pending_unk_size, 0)});
    };
    for (size_t offset = 0; offset < word.size();) {
      const auto [alphabet_index, size] =
          options_.byte_level ? unicode::Character{static_cast<uint8_t>(word[offset]), 1}
                              : unicode::decode_character(word, offset);
      const bool is_in_table = alphabet_index < alphabet_ids_.size() && !has_affixes_;
      TokenId id = is_in_table ? alphabet_ids_[alphabet_index] : kNoToken;
      std::string token;
      if (id == kNoToken) token = make_alphabet_token(word, offset, size);
      if (!is_in_table) id = find_id(token);
      if (id != kNoToken) [[likely]] {
        flush_unk();
        symbols.push_back({id, size});
      } else if (byte_fallback_.can_encode(token)) {
        for (const char byte : token) symbols.push_back({byte_fallback_[byte], 1});
      } else if (options_.unk_token) {
        if (!options_.fuse_unk) flush_unk();
        pending_unk_size += size;
      }
      offset += size;
    }
    flush_unk();
  }

  /// Some files declare an unk_token that is not in the vocabulary. That is an error only when a
  /// text requires it.
  TokenId require_unk_id() const {
    return unk_id_ != kNoToken ? unk_id_
                               : vocabulary_->require_id(*options_.unk_token, "BPE's unk_token");
  }

  std::shared_ptr<const Vocabulary> vocabulary_;
  MergeTable merge_table_;
  BpeOptions options_;
  bool has_affixes_;
  TokenId unk_id_;
  ByteFallbackTable byte_fallback_;
  std::vector<TokenId> alphabet_ids_;  // Indexed by byte, or by BMP code point.
  std::optional<ByteLevelSymbolizer> symbolizer_;
  /// The tokens as raw bytes. Empty unless both `byte_level` and `ignore_merges` are set.
  Vocabulary decoded_vocabulary_;
  std::optional<MetaspaceSplitMode> safe_split_mode_;
};

}  // namespace

std::shared_ptr<const Model> make_bpe(std::shared_ptr<const Vocabulary> vocabulary,
                                      std::span<const Merge> merges, const BpeOptions& options) {
  return std::make_shared<Bpe>(std::move(vocabulary), merges, options);
}

}  // namespace gnomon::tokenizer
