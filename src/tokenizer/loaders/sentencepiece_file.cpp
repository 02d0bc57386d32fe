#include "tokenizer/loaders/sentencepiece_file.h"

#include <simdutf.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/errors.h"
#include "formats/protobuf.h"

namespace gnomon::tokenizer {

SentencePieceFile::SentencePieceFile(std::string_view bytes, std::string file_name)
    : name(std::move(file_name)) {
  bool has_normalizer = false;
  read_protobuf(bytes, name, [&](const ProtobufField& field) {
    if (field.number == 1) read_piece(field.bytes);
    if (field.number == 2) read_trainer_spec(field.bytes);
    if (field.number == 3) read_normalizer_spec(field.bytes);
    has_normalizer |= field.number == 3;
    if (field.number != 5) return;
    read_protobuf(field.bytes, name, [&](const ProtobufField& denormalizer_field) {
      if (denormalizer_field.number == 2 && !denormalizer_field.bytes.empty())
        reject("has a denormalizer_spec, which is not supported");
    });
  });
  const auto unk_piece = std::ranges::find(pieces, Piece::kUnknown, &Piece::type);
  if (!has_normalizer)
    reject("is truncated, or is not a SentencePiece model: it has no normalizer_spec");
  if (unk_piece == pieces.end())
    reject("is truncated, or is not a SentencePiece model: it has no piece of type UNKNOWN");
  unk_id = static_cast<TokenId>(unk_piece - pieces.begin());
}

void SentencePieceFile::reject(std::string_view reason) const {
  throw_error<FormatError>("{} {}", name, reason);
}

void SentencePieceFile::read_piece(std::string_view message) {
  Piece& piece = pieces.emplace_back();
  read_protobuf(message, name, [&](const ProtobufField& field) {
    if (field.number == 1) piece.text = field.bytes;
    if (field.number == 2) piece.score = std::bit_cast<float>(static_cast<uint32_t>(field.value));
    if (field.number == 3) piece.type = field.value;
  });
  const size_t id = pieces.size() - 1;
  if (piece.text.empty()) reject(fmt::format("is corrupt: piece {} is empty", id));
  if (!simdutf::validate_utf8(piece.text))
    reject(fmt::format("is corrupt: piece {} is not valid UTF-8", id));
  if (!std::isfinite(piece.score))
    reject(
        fmt::format("is corrupt: piece {} has score {}; expected a finite value", id, piece.score));
  if (piece.type == Piece::kUserDefined) normalizer_spec.user_defined_symbols.push_back(piece.text);
}

void SentencePieceFile::read_trainer_spec(std::string_view message) {
  read_protobuf(message, name, [&](const ProtobufField& field) {
    if (field.number == 3) model_type = field.value;
    if (field.number == 24) treat_whitespace_as_suffix = field.value != 0;
    if (field.number == 35) byte_fallback = field.value != 0;
  });
}

void SentencePieceFile::read_normalizer_spec(std::string_view message) {
  read_protobuf(message, name, [&](const ProtobufField& field) {
    if (field.number == 2) normalizer_spec.charsmap = field.bytes;
    if (field.number == 3) add_dummy_prefix = field.value != 0;
    if (field.number == 4) normalizer_spec.remove_extra_whitespaces = field.value != 0;
    if (field.number == 5) normalizer_spec.escape_whitespaces = field.value != 0;
  });
}

}  // namespace gnomon::tokenizer
