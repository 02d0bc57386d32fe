#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "core/errors.h"
#include "tokenizer/models/byte_fallback.h"
#include "tokenizer/models/model.h"
#include "tokenizer/trie.h"

namespace gnomon::tokenizer {
namespace {

/// Yields the pieces that start at each character of `words` in turn. It searches ahead across
/// words, since a large trie and its scores exceed the L2 cache.
class PieceStream {
 public:
  PieceStream(const Trie& trie, const double* scores, const char* text, std::span<const Span> words)
      : trie_(trie), scores_(scores), text_(text), words_(words) {}
  PieceStream(const PieceStream&) = delete;
  ~PieceStream() { matches_.elements.release_if_large(); }

  /// Calls `visit(size, id)` for each piece that starts at the next character, in any order.
  template <class Visitor>
  void visit_next_pieces(const Visitor& visit) {
    if (query_index_ == query_count_) search_next_batch();
    const uint32_t begin = queries_[query_index_].begin;
    const Lists::Element* elements = matches_.elements.data();
    for (uint32_t i = matches_.first_indices[query_index_++]; i != Lists::kNoMatch;
         i = elements[i].next_index)
      visit(elements[i].end - begin, elements[i].id);
  }

 private:
  using Lists = Trie::MatchLists;

  static Lists& get_thread_lists() {
    thread_local Lists lists;
    return lists;
  }

  void search_next_batch() {
    size_t count = 0;
    while (!words_.empty() && count < queries_.size()) {
      const auto [begin, end] = words_.front();
      uint32_t offset = begin + word_offset_;
      for (; offset < end && count < queries_.size();
           offset += unicode::decode_character({text_, end}, offset).size)
        queries_[count++] = {offset, end};
      word_offset_ = offset < end ? offset - begin : 0;
      if (offset == end) words_ = words_.subspan(1);
    }
    query_index_ = 0;
    query_count_ = count;
    trie_.find_prefix_matches(text_, std::span(queries_).first(count), matches_);
    for (const Lists::Element& element : matches_.elements)
      __builtin_prefetch(&scores_[element.id]);
  }

  const Trie& trie_;
  const double* scores_;
  const char* text_;
  /// The words that are not completely searched, and the searched byte count of the first one.
  std::span<const Span> words_;
  uint32_t word_offset_ = 0;
  std::array<Span, Lists::kMaxQueryCount> queries_;
  size_t query_index_ = 0;
  size_t query_count_ = 0;
  Lists& matches_ = get_thread_lists();
};

/// Finds the segmentation with the highest total score; a tie keeps the first one found. `Score`
/// must be the reference implementation's accumulator type, since its rounding decides near ties.
template <class Score>
class Unigram final : public Model {
 public:
  Unigram(std::shared_ptr<const Vocabulary> vocabulary, UnigramOptions options)
      : vocabulary_(std::move(vocabulary)),
        options_(std::move(options)),
        byte_fallback_(*vocabulary_, options_.byte_fallback) {
    std::vector<Trie::Entry> entries;
    entries.reserve(vocabulary_->id_count());
    vocabulary_->for_each([&](std::string_view token, TokenId id) {
      if (!std::isnan(options_.scores[id])) entries.push_back({token, id});
    });
    trie_ = Trie(entries);
  }

  void encode(std::string_view word, const TokenSink& output) const override {
    const Span word_span = {0, static_cast<uint32_t>(word.size())};
    PieceStream pieces(trie_, options_.scores.data(), word.data(), {&word_span, 1});
    encode_word(word, pieces, output);
  }

  void encode_words(const char* text, std::span<const Span> words, Buffer<TokenId>& ids,
                    Buffer<uint32_t>& word_ends) const override {
    PieceStream pieces(trie_, options_.scores.data(), text, words);
    for (const auto [begin, end] : words) {
      encode_word({text + begin, end - begin}, pieces, {ids});
      word_ends.push_back(static_cast<uint32_t>(ids.size()));
    }
  }

 private:
  /// The best path that ends at a byte offset. `link` is the start offset of its last token.
  struct LatticeNode {
    Score score;
    uint32_t link;
    TokenId id;
  };

  /// `word` must be the next word of `pieces`.
  void encode_word(std::string_view word, PieceStream& pieces, const TokenSink& output) const {
    thread_local Buffer<LatticeNode> storage;
    Buffer<LatticeNode>& lattice = storage;
    LatticeNode* nodes = lattice.reset(word.size() + 1);
    run_viterbi(word, pieces, nodes);
    // Reverse the back pointers, so that the node at each token's start links to its end.
    LatticeNode successor = {};
    for (auto end = static_cast<uint32_t>(word.size()); end > 0;) {
      const LatticeNode node = std::exchange(nodes[end], successor);
      successor = {0, end, node.id};
      end = node.link;
    }
    nodes[0] = successor;
    for (size_t offset = 0; offset < word.size();) {
      size_t end = nodes[offset].link;
      if (nodes[offset].id != options_.unk_id) [[likely]] {
        output.add_token(nodes[offset].id, offset, end);
      } else {
        while (end < word.size() && nodes[end].id == options_.unk_id) end = nodes[end].link;
        add_unknown_span(word, offset, end, output);
      }
      offset = end;
    }
    lattice.release_if_large();
  }

  /// Fills `nodes`, `[word.size() + 1]`, which is indexed by byte offset.
  void run_viterbi(std::string_view word, PieceStream& pieces, LatticeNode* nodes) const {
    std::fill_n(nodes, word.size() + 1,
                LatticeNode{-std::numeric_limits<Score>::infinity(), 0, kNoToken});
    nodes[0].score = 0;
    const double* scores = options_.scores.data();
    size_t max_reached_offset = 0;
    LatticeNode discarded_node{};
    for (uint32_t offset = 0; offset < word.size();) {
      const size_t next_offset = offset + unicode::decode_character(word, offset).size;
      // SentencePiece rebases path scores to zero before float loses too much precision.
      if (const Score score_offset = nodes[offset].score;
          std::is_same_v<Score, float> && std::abs(score_offset) > 1e5F) {
        for (size_t i = offset; i <= max_reached_offset; ++i) nodes[i].score -= score_offset;
      }
      const Score prefix_score = nodes[offset].score;
      const auto relax_edge = [&](size_t end, TokenId id, double score) {
        const Score path_score = static_cast<Score>(score) + prefix_score;
        // Branchless: a branch would wait for the score load and then be unpredictable.
        const std::array<LatticeNode*, 2> targets = {&discarded_node, &nodes[end]};
        *targets[path_score > nodes[end].score] = {path_score, offset, id};
        max_reached_offset = std::max(max_reached_offset, end);
      };
      bool has_single_character_piece = false;
      pieces.visit_next_pieces([&](size_t size, TokenId id) {
        relax_edge(offset + size, id, scores[id]);
        has_single_character_piece |= offset + size == next_offset;
      });
      if (!has_single_character_piece) relax_edge(next_offset, options_.unk_id, options_.unk_score);
      offset = static_cast<uint32_t>(next_offset);
    }
  }

  void add_unknown_span(std::string_view word, size_t begin, size_t end,
                        const TokenSink& output) const {
    if (options_.unk_id == kNoToken) {
      throw_error<InvalidArgument>(
          "character U+{:04X} is not in the vocabulary, and the Unigram model has no unk_id",
          static_cast<uint32_t>(unicode::decode_character(word, begin).code_point));
    }
    const std::string_view text = word.substr(begin, end - begin);
    const auto id = vocabulary_->find(text);
    if (id && !std::isnan(options_.scores[*id])) return output.add_token(*id, begin, end);
    if (!byte_fallback_.can_encode(text)) return output.add_token(options_.unk_id, begin, end);
    for (size_t offset = begin; offset < end; ++offset) {
      // SentencePiece gives each byte its own offsets; `tokenizers` gives each the entire span.
      const bool has_per_byte_offsets = options_.is_sentencepiece;
      output.add_token(byte_fallback_[word[offset]], has_per_byte_offsets ? offset : begin,
                       has_per_byte_offsets ? offset + 1 : end);
    }
  }

  std::shared_ptr<const Vocabulary> vocabulary_;
  UnigramOptions options_;
  ByteFallbackTable byte_fallback_;
  Trie trie_;
};

}  // namespace

std::shared_ptr<const Model> make_unigram(std::shared_ptr<const Vocabulary> vocabulary,
                                          UnigramOptions options) {
  // Bounded scores keep every path score finite, so every offset is reachable.
  constexpr double kMaxScoreMagnitude = 1e20;
  for (size_t id = 0; id < options.scores.size(); ++id) {
    if (std::abs(options.scores[id]) > kMaxScoreMagnitude) {
      throw_error<FormatError>("Unigram piece {} has score {}; the magnitude limit is {}", id,
                               options.scores[id], kMaxScoreMagnitude);
    }
  }
  if (options.is_sentencepiece)
    return std::make_shared<Unigram<float>>(std::move(vocabulary), std::move(options));
  return std::make_shared<Unigram<double>>(std::move(vocabulary), std::move(options));
}

}  // namespace gnomon::tokenizer
