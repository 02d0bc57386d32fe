#include <simdutf.h>

#include <algorithm>
#include <string>

#include "core/parallel.h"
#include "gnomon/error.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/window_encoder.h"

namespace gnomon::tokenizer {

void Pipeline::prefill_word_cache(size_t thread_count) const {
  if (cached_step_index_ == components_.pre_tokenizer_steps.size() ||
      components_.requires_alignments)
    return;
  constexpr size_t kIdsPerBlock = 4096;
  const Decoder& token_decoder = get_decoder();
  // Vocabularies list frequent tokens first. Outside BPE, encoding the rest would take most of the
  // load time, and save few cache misses.
  constexpr size_t kMaxNonBpeIdCount = 65536;
  const bool is_bpe = components_.model->is_bpe();
  const size_t id_count =
      std::min(components_.vocabulary->id_count(), is_bpe ? SIZE_MAX : kMaxNonBpeIdCount);
  parallel_for_blocks(
      id_count, kIdsPerBlock, thread_count, [&](IndexRange block, size_t /*worker*/) {
        // Tokens that start with a space are concatenated into a text whose words they are. Under
        // BPE the other tokens also occur as words, after punctuation.
        std::string text;
        WordList unprefixed_words;
        for (size_t id = block.begin; id < block.end; ++id) {
          const std::string_view piece = token_decoder.get_piece(static_cast<TokenId>(id));
          if (piece.empty() || !simdutf::validate_utf8(piece)) continue;
          if (piece[0] == ' ' && piece.back() != ' ') {
            text += piece;
          } else if (is_bpe) {
            unprefixed_words.add_word(piece);
          }
        }
        EncodeWorkspace workspace;
        Buffer<TokenId> ids;
        try {
          const TokenSink output{ids};
          WindowEncoder encoder(*this, workspace, output);
          encoder.encode_normalized(text);
          encoder.encode_with_cache(
              {{unprefixed_words.bytes.data(), unprefixed_words.bytes.size()}},
              unprefixed_words.words);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
          // If the model rejects a word, the error is reported when a caller encodes that word.
        }
      });
}

}  // namespace gnomon::tokenizer
