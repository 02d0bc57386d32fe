#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/memory.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/decoders/steps.h"
#include "tokenizer/vocabulary.h"

namespace gnomon::tokenizer {

/// Converts ids to text. Typical decoder chains transform each token independently and then
/// concatenate, so each id's output in the middle of a sequence is precomputed, and decoding is a
/// series of 16-byte copies.
class Decoder {
 public:
  /// `added_tokens` must have their final ids and decoded content. `vocabulary` must outlive the
  /// decoder.
  Decoder(DecoderSteps steps, const Vocabulary& vocabulary,
          std::span<const AddedToken> added_tokens);

  /// With `replaces_invalid_utf8`, the result is valid UTF-8. Throws InvalidArgument for an id that
  /// has no token.
  std::string decode(std::span<const TokenId> ids, bool skip_special_tokens,
                     bool replaces_invalid_utf8) const;

  /// Returns the output for `id` in the middle of a sequence, or "" if it has no token.
  std::string_view get_piece(TokenId id) const;

 private:
  struct Piece {
    static constexpr uint8_t kOutOfLine = 16;  // `text` holds an index into long_pieces_.
    static constexpr uint8_t kAbsent = 17;

    std::array<char, 15> text;
    uint8_t size;
  };

  void check_id(TokenId id) const;
  std::string_view get_token(TokenId id) const;
  std::string transform_token(TokenId id, bool is_first, bool is_last) const;
  std::string join_pieces(std::span<const TokenId> ids) const;
  std::string run_steps(std::vector<std::string> tokens, size_t first_step_index,
                        bool replaces_invalid_utf8) const;

  DecoderSteps steps_;
  const Vocabulary& vocabulary_;
  Vocabulary added_tokens_;
  std::vector<bool> is_special_;
  size_t transform_step_count_ = 0;  // Leading steps of kind kTransform.
  bool has_byte_fallback_ = false;
  /// The first step to run after `join_pieces`. Null if the chain cannot use precomputed pieces.
  std::optional<size_t> post_join_step_index_;
  AlignedArray<Piece> pieces_;
  std::vector<std::string> long_pieces_;
};

}  // namespace gnomon::tokenizer
