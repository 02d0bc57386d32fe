#include "tokenizer/byte_encoding.h"

#include <fmt/format.h>

#include <array>
#include <charconv>

#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

struct ByteLevelAlphabet {
  std::array<uint16_t, 256> byte_to_code_point{};
  std::array<int16_t, 256 + 68> code_point_to_byte{};
};

constexpr ByteLevelAlphabet kByteLevelAlphabet = [] {
  ByteLevelAlphabet alphabet;
  alphabet.code_point_to_byte.fill(-1);
  uint16_t next_unused_code_point = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    alphabet.byte_to_code_point[byte] = is_printable ? byte : next_unused_code_point++;
    alphabet.code_point_to_byte[alphabet.byte_to_code_point[byte]] = byte;
  }
  return alphabet;
}();

}  // namespace

std::string encode_byte_level(std::string_view bytes) {
  std::string token;
  for (const char byte : bytes) {
    const uint16_t code_point = kByteLevelAlphabet.byte_to_code_point[static_cast<uint8_t>(byte)];
    if (code_point >= 0x80) token += static_cast<char>(0xC0 | code_point >> 6);
    token += static_cast<char>(code_point >= 0x80 ? 0x80 | (code_point & 63) : code_point);
  }
  return token;
}

char* decode_byte_level(std::string_view token, char* output) {
  // Every character of the alphabet has one byte, or two with a lead byte from 0xC2 to 0xC5.
  for (size_t offset = 0; offset < token.size(); ++offset) {
    size_t code_point = static_cast<uint8_t>(token[offset]);
    if (code_point >= 0x80) {
      ++offset;
      if (code_point < 0xC2 || offset == token.size() ||
          !unicode::is_continuation_byte(token[offset]))
        return nullptr;
      code_point = (code_point - 0xC0) << 6 | (token[offset] & 63);
    }
    if (code_point >= kByteLevelAlphabet.code_point_to_byte.size() ||
        kByteLevelAlphabet.code_point_to_byte[code_point] < 0)
      return nullptr;
    *output++ = static_cast<char>(kByteLevelAlphabet.code_point_to_byte[code_point]);
  }
  return output;
}

std::optional<std::string> decode_byte_level(std::string_view token) {
  std::string bytes(token);
  const char* end = decode_byte_level(token, bytes.data());
  if (end == nullptr) return std::nullopt;
  bytes.resize(end - bytes.data());
  return bytes;
}

std::string format_byte_piece(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

std::optional<uint8_t> parse_byte_piece(std::string_view token) {
  uint8_t byte = 0;
  const bool is_byte_piece = token.size() == 6 && token.starts_with("<0x") &&
                             token.ends_with('>') &&
                             std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5];
  return is_byte_piece ? std::optional(byte) : std::nullopt;
}

}  // namespace gnomon::tokenizer
