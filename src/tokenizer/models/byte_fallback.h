#pragma once

#include <algorithm>
#include <array>

#include "tokenizer/byte_encoding.h"
#include "tokenizer/vocabulary.h"

namespace gnomon::tokenizer {

/// The ids of the pieces <0x00> to <0xFF>, which encode characters that have no token.
class ByteFallbackTable {
 public:
  ByteFallbackTable(const Vocabulary& vocabulary, bool is_enabled) {
    for (size_t byte = 0; byte < ids_.size(); ++byte) {
      ids_[byte] =
          is_enabled ? vocabulary.find(format_byte_piece(byte)).value_or(kNoToken) : kNoToken;
    }
  }

  TokenId operator[](char byte) const { return ids_[static_cast<uint8_t>(byte)]; }
  bool can_encode(std::string_view text) const {
    return std::ranges::all_of(text, [&](char byte) { return (*this)[byte] != kNoToken; });
  }

 private:
  std::array<TokenId, 256> ids_{};
};

}  // namespace gnomon::tokenizer
