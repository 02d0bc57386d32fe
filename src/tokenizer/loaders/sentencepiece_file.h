#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/tokens.h"
#include "tokenizer/normalizers/normalizer.h"

namespace gnomon::tokenizer {

struct Piece {
  enum Type { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  std::string_view text;
  float score = 0;
  uint64_t type = kNormal;
};

/// A parsed .model file, whose schema is sentencepiece_model.proto. Its views point into `bytes`.
class SentencePieceFile {
 public:
  enum ModelType { kUnigram = 1, kBpe };

  SentencePieceFile(std::string_view bytes, std::string file_name);

  [[noreturn]] void reject(std::string_view reason) const;

  std::string name;
  std::vector<Piece> pieces;
  TokenId unk_id = 0;
  uint64_t model_type = kUnigram;
  bool byte_fallback = false;
  bool treat_whitespace_as_suffix = false;
  bool add_dummy_prefix = true;
  NormalizerSpec normalizer_spec;

 private:
  void read_piece(std::string_view message);
  void read_trainer_spec(std::string_view message);
  void read_normalizer_spec(std::string_view message);
};

}  // namespace gnomon::tokenizer
