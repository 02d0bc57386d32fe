#include "formats/json_record.h"

#include <unicode/utf16.h>
#include <unicode/utf8.h>

#include <charconv>
#include <optional>

#include "gnomon/error.h"

namespace gnomon {
namespace {

constexpr size_t kUnicodeEscapeSize = 6;
constexpr unsigned kHighSurrogateBase = 0xD800;
constexpr unsigned kLowSurrogateBase = 0xDC00;

/// Returns the code unit of the \uXXXX escape at the start of `text`.
std::optional<char16_t> parse_unicode_escape(std::string_view text) {
  if (text.size() < kUnicodeEscapeSize || !text.starts_with("\\u")) return std::nullopt;
  uint16_t code_unit = 0;
  const char* end = text.data() + kUnicodeEscapeSize;
  if (std::from_chars(text.data() + 2, end, code_unit, 16).ptr != end) return std::nullopt;
  return code_unit;
}

/// Whether the escape at the start of `text` is one of the 1,024 surrogates from `base`.
bool starts_with_surrogate(std::string_view text, unsigned base) {
  return (parse_unicode_escape(text).value_or(0) & 0xFC00) == base;
}

/// Removes a \uXXXX escape or a surrogate pair from the start of `text`, and returns its character.
std::optional<char32_t> consume_unicode_escape(std::string_view& text) {
  const std::optional<char16_t> code_unit = parse_unicode_escape(text);
  if (!code_unit) return std::nullopt;
  text.remove_prefix(kUnicodeEscapeSize);
  if (!U16_IS_SURROGATE(*code_unit)) return *code_unit;
  if (!U16_IS_LEAD(*code_unit) || !starts_with_surrogate(text, kLowSurrogateBase)) return U'\uFFFD';
  const char16_t low_surrogate = *parse_unicode_escape(text);
  text.remove_prefix(kUnicodeEscapeSize);
  return U16_GET_SUPPLEMENTARY(*code_unit, low_surrogate);
}

size_t get_non_finite_number_size(std::string_view text) {
  for (const std::string_view token : {"NaN", "Infinity", "-Infinity"}) {
    if (text.starts_with(token)) return token.size();
  }
  return 0;
}

std::string convert_to_strict_json(std::string_view text) {
  std::string output;
  for (bool is_in_string = false; !text.empty();) {
    size_t size = 1;
    std::string_view replacement;
    if (text[0] == '"') {
      is_in_string = !is_in_string;
    } else if (text[0] == '\\') {
      const bool is_high = starts_with_surrogate(text, kHighSurrogateBase);
      size = 2;
      if (is_high && starts_with_surrogate(text.substr(kUnicodeEscapeSize), kLowSurrogateBase)) {
        size = 2 * kUnicodeEscapeSize;
      } else if (is_high || starts_with_surrogate(text, kLowSurrogateBase)) {
        size = kUnicodeEscapeSize;
        replacement = "\\ufffd";
      }
    } else if (const size_t token_size = is_in_string ? 0 : get_non_finite_number_size(text)) {
      size = token_size;
      replacement = "null";
    }
    output += replacement.empty() ? text.substr(0, size) : replacement;
    text.remove_prefix(std::min(size, text.size()));
  }
  return output;
}

}  // namespace

JsonDocument parse_json_record(std::string_view text, std::string_view location) {
  JsonDocument::check_size(text.size(), location);
  try {
    return {text, location};
  } catch (const FormatError&) {
    const std::string strict_text = convert_to_strict_json(text);
    if (strict_text == text) throw;
    return {strict_text, location};
  }
}

void decode_string_escapes(std::string& text) {
  // A replacement is shorter than its escape, so the output never overtakes the input.
  char* const output = text.data();
  size_t output_size = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const bool is_escape = rest[0] == '\\' && rest.size() > 1;
    if (const auto code_point = is_escape ? consume_unicode_escape(rest) : std::nullopt) {
      const char32_t character = *code_point < ' ' ? U' ' : *code_point;
      U8_APPEND_UNSAFE(output, output_size, character);
    } else if (is_escape && std::string_view("bfnrt").find(rest[1]) != rest.npos) {
      output[output_size++] = ' ';
      rest.remove_prefix(2);
    } else {
      const std::string_view literal = rest.substr(0, is_escape ? 2 : 1);
      for (const char byte : literal) output[output_size++] = byte;
      rest.remove_prefix(literal.size());
    }
  }
  text.resize(output_size);
}

}  // namespace gnomon
