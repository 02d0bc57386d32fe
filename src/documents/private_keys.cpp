#include <algorithm>
#include <string>

#include "documents/ascii.h"
#include "documents/source_reader.h"

namespace gnomon::documents {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
/// The minimum length of key material at the exact position where its format puts it.
constexpr size_t kMinKeyLength = 16;
/// The minimum length of key material anywhere else. PEM wraps at 64 characters.
constexpr size_t kMinEmbeddedKeyLength = 60;
/// Only this many bytes after a header are examined.
constexpr size_t kMaxKeyBodySize = 4096;
/// RFC 7468 delimits with five hyphens, and the SSH2 format with four.
constexpr std::string_view kArmorDelimiter = "----";
constexpr std::string_view kArmorWhitespace = " \t\r\n";

bool is_base64(char c) { return is_alphanumeric(c) || c == '+' || c == '/' || c == '='; }

std::string_view get_base64_prefix(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_base64)};
}

/// Decodes the string escapes that serializers apply to key files, at any nesting depth.
std::string unescape_body(std::string_view body) {
  std::string result;
  for (body = body.substr(0, kMaxKeyBodySize); !body.empty();) {
    if (body[0] != '\\') {
      result += body[0];
      body.remove_prefix(1);
      continue;
    }
    body = skip_characters(body, "\\");
    for (const std::string_view escape : {"n", "r", "t", "u000a", "u000A", "u000d", "u000D"}) {
      if (!consume_prefix(body, escape)) continue;
      result += '\n';
      break;
    }
  }
  return result;
}

/// Skips whitespace and "Name: value" lines, such as DEK-Info in PEM and Comment in PGP.
std::string_view skip_armor_headers(std::string_view body) {
  while (true) {
    body = skip_characters(body, kArmorWhitespace);
    const std::string_view word = body.substr(0, body.find_first_of(kArmorWhitespace));
    const size_t line_end = body.find('\n');
    if (!word.ends_with(':') || line_end == kNotFound) return body;
    body.remove_prefix(line_end);
  }
}

bool starts_with_base64_line(std::string_view body) {
  const size_t length = get_base64_prefix(body).size();
  const std::string_view line_suffix = skip_characters(body.substr(length), " \t\r");
  return length >= kMinKeyLength && (line_suffix.empty() || line_suffix[0] == '\n');
}

/// Mixed case rules out hexadecimal digests.
bool has_mixed_case(std::string_view token) {
  return std::ranges::any_of(token, is_upper) && std::ranges::any_of(token, is_lower);
}

/// Whether `body` starts with base64 that a page layout has wrapped into shorter pieces. Digits
/// rule out a sequence of long identifiers.
bool starts_with_wrapped_base64(std::string_view body) {
  constexpr size_t kMinPieceLength = 12;
  constexpr size_t kMinWrappedKeyLength = 44;
  std::string joined;
  for (std::string_view piece; (piece = get_base64_prefix(body)).size() >= kMinPieceLength;) {
    joined += piece;
    body = skip_characters(body.substr(piece.size()), kArmorWhitespace);
  }
  return joined.size() >= kMinWrappedKeyLength && has_mixed_case(joined) &&
         joined.find_first_of("0123456789") != kNotFound;
}

/// Finds a full line of base64 behind string concatenation, comment markers or markup.
bool has_embedded_base64(std::string_view body) {
  constexpr size_t kMaxSyntaxLength = 100;
  for (size_t syntax_length = 0; syntax_length < kMaxSyntaxLength;) {
    body = skip_characters(body, kArmorWhitespace);
    if (body.empty()) break;
    const std::string_view token = get_base64_prefix(body);
    if ((token.size() >= kMinEmbeddedKeyLength && has_mixed_case(token)) ||
        starts_with_wrapped_base64(body))
      return true;
    const size_t length = std::max<size_t>(token.size(), 1);
    syntax_length += length;
    body.remove_prefix(length);
  }
  return false;
}

/// In the next two functions, `prefix` ends with "KEY" and `suffix` is the text that follows.
bool is_armored_key(std::string_view prefix, std::string_view suffix) {
  constexpr size_t kMaxHeaderLength = 64;
  if (!prefix.ends_with(" PRIVATE KEY") && !prefix.ends_with(" SECRET KEY")) return false;
  consume_prefix(suffix, " BLOCK");
  consume_prefix(suffix, " ");
  if (!suffix.starts_with(kArmorDelimiter)) return false;
  std::string_view header =
      prefix.substr(prefix.size() - std::min(prefix.size(), kMaxHeaderLength));
  const size_t delimiter = header.rfind(kArmorDelimiter);
  if (delimiter == kNotFound) return false;
  if (!skip_characters(header.substr(delimiter), "- ").starts_with("BEGIN ")) return false;

  suffix = skip_characters(suffix, "-").substr(0, kMaxKeyBodySize);
  const std::string body = unescape_body(suffix.substr(0, suffix.find(kArmorDelimiter)));
  const std::string_view data = skip_armor_headers(body);
  return starts_with_base64_line(data) || has_embedded_base64(data);
}

bool is_age_key(std::string_view prefix, std::string_view suffix) {
  if (!prefix.ends_with("AGE-SECRET-KEY")) return false;
  consume_prefix(suffix, "-PQ");
  return consume_prefix(suffix, "-1") && get_base64_prefix(suffix).size() >= kMinKeyLength;
}

/// `text` follows the first PuTTY header.
bool has_putty_private_lines(std::string_view text) {
  constexpr std::string_view kField = "Private-Lines: ";
  for (size_t offset = text.find(kField); offset != kNotFound;) {
    text.remove_prefix(offset + kField.size());
    offset = text.find(kField);
    const std::string body = unescape_body(skip_characters(text.substr(0, offset), "0123456789"));
    const std::string_view data = skip_characters(body, kArmorWhitespace);
    if (get_base64_prefix(data).size() >= kMinKeyLength || has_embedded_base64(data)) return true;
  }
  return false;
}

}  // namespace

bool contains_private_key(std::string_view text) {
  bool has_putty_header = false;
  // Every header contains "KEY" or "PuTTY", so one memchr pass for 'Y' finds all candidates.
  for (size_t offset = text.find('Y'); offset != kNotFound; offset = text.find('Y', offset + 1)) {
    const std::string_view prefix = text.substr(0, offset + 1), suffix = text.substr(offset + 1);
    if (prefix.ends_with("KEY")) {
      if (is_armored_key(prefix, suffix) || is_age_key(prefix, suffix)) return true;
    } else if (!has_putty_header && prefix.ends_with("PuTTY") &&
               suffix.starts_with("-User-Key-File-")) {
      has_putty_header = true;
      if (has_putty_private_lines(suffix)) return true;
    }
  }
  return false;
}

}  // namespace gnomon::documents
