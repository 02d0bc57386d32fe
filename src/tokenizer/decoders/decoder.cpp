#include "tokenizer/decoders/decoder.h"

#include <simdutf.h>

#include <algorithm>
#include <cstring>

#include "core/errors.h"
#include "tokenizer/byte_encoding.h"

namespace gnomon::tokenizer {
namespace {

using Kind = DecoderStep::Kind;

std::string concatenate_tokens(std::span<const std::string> tokens) {
  std::string text;
  for (const std::string& token : tokens) text += token;
  return text;
}

/// With `replaces_invalid_utf8`, a run that is not valid UTF-8 becomes one U+FFFD per byte.
std::vector<std::string> join_byte_pieces(std::vector<std::string> tokens,
                                          bool replaces_invalid_utf8) {
  std::vector<std::string> result;
  for (size_t i = 0; i < tokens.size();) {
    std::string byte_run;
    for (; i < tokens.size() && parse_byte_piece(tokens[i]); ++i)
      byte_run += static_cast<char>(*parse_byte_piece(tokens[i]));
    if (byte_run.empty()) {
      result.push_back(std::move(tokens[i++]));
    } else if (replaces_invalid_utf8 && !simdutf::validate_utf8(byte_run)) {
      result.insert(result.end(), byte_run.size(), std::string(unicode::kReplacementCharacter));
    } else {
      result.push_back(std::move(byte_run));
    }
  }
  return result;
}

}  // namespace

Decoder::Decoder(DecoderSteps steps, const Vocabulary& vocabulary,
                 std::span<const AddedToken> added_tokens)
    : steps_(std::move(steps)), vocabulary_(vocabulary) {
  for (const AddedToken& token : added_tokens) added_tokens_.add(token.content, token.id);
  pieces_ = AlignedArray<Piece>(std::max(vocabulary.id_count(), added_tokens_.id_count()));
  is_special_.resize(pieces_.size());
  for (const AddedToken& token : added_tokens) is_special_[token.id] = token.special;

  const auto is_kind = [&](size_t i, Kind kind) {
    return i < steps_.size() && steps_[i].kind == kind;
  };
  while (is_kind(transform_step_count_, Kind::kTransform)) ++transform_step_count_;
  has_byte_fallback_ = is_kind(transform_step_count_, Kind::kByteFallback);
  const size_t next_step_index = transform_step_count_ + (has_byte_fallback_ ? 1 : 0);
  if (next_step_index == steps_.size() || is_kind(next_step_index, Kind::kFuse))
    post_join_step_index_ = std::min(next_step_index + 1, steps_.size());

  for (TokenId id = 0; static_cast<size_t>(id) < pieces_.size(); ++id) {
    Piece& piece = pieces_[id];
    piece.size = Piece::kAbsent;
    if (!added_tokens_.contains(id) && !vocabulary.contains(id)) continue;
    std::string text = transform_token(id, false, false);
    if (text.size() <= piece.text.size()) {
      std::ranges::copy(text, piece.text.begin());
      piece.size = static_cast<uint8_t>(text.size());
    } else {
      const size_t index = long_pieces_.size();
      std::memcpy(piece.text.data(), &index, sizeof index);
      piece.size = Piece::kOutOfLine;
      long_pieces_.push_back(std::move(text));
    }
  }
}

void Decoder::check_id(TokenId id) const {
  if (static_cast<size_t>(id) >= pieces_.size() || pieces_[id].size == Piece::kAbsent) {
    throw_error<InvalidArgument>("token id {} is not in the vocabulary (vocabulary_size = {})", id,
                                 pieces_.size());
  }
}

std::string_view Decoder::get_token(TokenId id) const {
  check_id(id);
  return added_tokens_.contains(id) ? added_tokens_[id] : vocabulary_[id];
}

std::string_view Decoder::get_piece(TokenId id) const {
  const Piece& piece = pieces_[id];
  if (piece.size != Piece::kOutOfLine)
    return {piece.text.data(), piece.size < Piece::kOutOfLine ? piece.size : 0U};
  size_t index = 0;
  std::memcpy(&index, piece.text.data(), sizeof index);
  return long_pieces_[index];
}

std::string Decoder::transform_token(TokenId id, bool is_first, bool is_last) const {
  const bool is_added = added_tokens_.contains(id);
  std::string token(is_added ? added_tokens_[id] : vocabulary_[id]);
  for (size_t i = 0; i < transform_step_count_; ++i)
    steps_[i].transform(token, {is_first, is_last, is_added});
  if (const auto byte = has_byte_fallback_ ? parse_byte_piece(token) : std::nullopt)
    token.assign(1, static_cast<char>(*byte));
  return token;
}

std::string Decoder::join_pieces(std::span<const TokenId> ids) const {
  constexpr size_t kIdsPerChunk = 256;
  check_id(ids.front());
  check_id(ids.back());
  std::string text = transform_token(ids.front(), true, ids.size() == 1);
  if (ids.size() == 1) return text;
  text.reserve(5 * ids.size());
  const Piece* pieces = pieces_.data();
  const size_t id_count = pieces_.size();
  std::array<char, (kIdsPerChunk + 1) * sizeof(Piece)> chunk_buffer;
  for (size_t i = 1; i + 1 < ids.size();) {
    char* output = chunk_buffer.data();
    const size_t end = std::min(i + kIdsPerChunk, ids.size() - 1);
    for (; i < end && static_cast<size_t>(ids[i]) < id_count &&
           pieces[ids[i]].size < Piece::kOutOfLine;
         ++i) {
      const Piece& piece = pieces[ids[i]];
      const size_t size = piece.size;
      std::memcpy(output, &piece, sizeof piece);
      output += size;
    }
    text.append(chunk_buffer.data(), output - chunk_buffer.data());
    if (i == end) continue;
    check_id(ids[i]);
    text += get_piece(ids[i++]);
  }
  text += transform_token(ids.back(), false, true);
  return text;
}

std::string Decoder::run_steps(std::vector<std::string> tokens, size_t first_step_index,
                               bool replaces_invalid_utf8) const {
  for (const DecoderStep& step : std::span(steps_).subspan(first_step_index)) {
    switch (step.kind) {
      case Kind::kTransform:
        for (size_t i = 0; i < tokens.size(); ++i)
          step.transform(tokens[i], {i == 0, i + 1 == tokens.size(), false});
        break;
      case Kind::kByteFallback:
        tokens = join_byte_pieces(std::move(tokens), replaces_invalid_utf8);
        break;
      case Kind::kFuse:
        tokens = {replaces_invalid_utf8 ? unicode::replace_invalid_utf8(concatenate_tokens(tokens))
                                        : concatenate_tokens(tokens)};
        break;
      case Kind::kDeduplicate:
        tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
        break;
      case Kind::kRemoveEmpty:
        std::erase(tokens, "");
        break;
    }
  }
  return tokens.size() == 1 ? std::move(tokens[0]) : concatenate_tokens(tokens);
}

std::string Decoder::decode(std::span<const TokenId> ids, bool skip_special_tokens,
                            bool replaces_invalid_utf8) const {
  std::vector<TokenId> filtered_ids;
  if (skip_special_tokens) {
    std::ranges::copy_if(ids, std::back_inserter(filtered_ids), [&](TokenId id) {
      return static_cast<size_t>(id) >= is_special_.size() || !is_special_[id];
    });
    ids = filtered_ids;
  }
  if (ids.empty()) return "";
  std::vector<std::string> tokens;
  if (post_join_step_index_) {
    std::string text = join_pieces(ids);
    const bool is_final = !replaces_invalid_utf8 || simdutf::validate_utf8(text);
    // Byte fallback replaces invalid UTF-8 per run of tokens, so only it needs the general path.
    if (is_final || !has_byte_fallback_) {
      if (!is_final) text = unicode::replace_invalid_utf8(text);
      if (*post_join_step_index_ == steps_.size()) return text;
      tokens.push_back(std::move(text));
      return run_steps(std::move(tokens), *post_join_step_index_, replaces_invalid_utf8);
    }
  }
  tokens.reserve(ids.size());
  for (const TokenId id : ids) tokens.emplace_back(get_token(id));
  const std::string text = run_steps(std::move(tokens), 0, replaces_invalid_utf8);
  return replaces_invalid_utf8 ? unicode::replace_invalid_utf8(text) : text;
}

}  // namespace gnomon::tokenizer
