#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

/// The encodings with which vocabularies represent spaces and arbitrary bytes.
namespace gnomon::tokenizer {

/// SentencePiece's whitespace escape.
inline constexpr std::string_view kMetaspace = "\u2581";

/// Maps each byte to a printable character, as GPT-2's `bytes_to_unicode` does.
std::string encode_byte_level(std::string_view bytes);
/// The inverse of `encode_byte_level`. Returns null if a character is outside the alphabet.
std::optional<std::string> decode_byte_level(std::string_view token);
/// The same into `output`, [token.size()]. Returns the end of the bytes, or null.
char* decode_byte_level(std::string_view token, char* output);

/// Returns a byte fallback piece, such as <0x0A>.
std::string format_byte_piece(uint8_t byte);
std::optional<uint8_t> parse_byte_piece(std::string_view token);

}  // namespace gnomon::tokenizer
