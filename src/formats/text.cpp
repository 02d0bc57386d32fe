#include "formats/text.h"

#include <fmt/format.h>
#include <simdutf.h>

#include <algorithm>
#include <iterator>

namespace gnomon {

std::string_view trim_whitespace(std::string_view text) {
  const auto is_whitespace = [](char byte) {
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
  };
  while (!text.empty() && is_whitespace(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_whitespace(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view truncate_utf8(std::string_view text, size_t max_size) {
  while (max_size > 0 && max_size < text.size() && (text[max_size] & 0xC0) == 0x80) --max_size;
  return text.substr(0, max_size);
}

std::string get_format_extension(const std::filesystem::path& path) {
  std::string filename = path.filename();
  for (char& byte : filename) {
    if (byte >= 'A' && byte <= 'Z') byte += 'a' - 'A';
  }
  if (filename.ends_with(".gz")) filename.resize(filename.size() - 3);
  return std::filesystem::path(filename).extension();
}

bool is_json_extension(std::string_view extension) {
  return extension.starts_with(".json") || extension == ".ndjson" || extension == ".geojson";
}

std::optional<std::string> decode_base64(std::string_view text) {
  std::string bytes(simdutf::maximal_binary_length_from_base64(text), '\0');
  const simdutf::result result = simdutf::base64_to_binary(text, bytes);
  if (result.error != simdutf::SUCCESS) return std::nullopt;
  bytes.resize(result.count);
  return bytes;
}

std::string encode_base64(std::string_view bytes) {
  std::string text(simdutf::base64_length_from_binary(bytes.size()), 0);
  simdutf::binary_to_base64(bytes.data(), bytes.size(), text.data());
  return text;
}

void append_escaped(std::string& output, std::string_view text,
                    FunctionRef<void(unsigned code_point)> append_escape) {
  while (!text.empty()) {
    const size_t valid_size = simdutf::validate_utf8_with_errors(text).count;
    size_t copied_size = 0;
    for (size_t i = 0; i < valid_size; ++i) {
      const auto byte = static_cast<unsigned char>(text[i]);
      // U+0080 to U+009F are encoded as 0xC2 followed by the code point.
      const bool is_c1_control = byte == 0xC2 && static_cast<unsigned char>(text[i + 1]) < 0xA0;
      if (!is_c1_control && byte >= 0x20 && byte != 0x7F && byte != '"' && byte != '\\') continue;
      output.append(text, copied_size, i - copied_size);
      if (is_c1_control) ++i;
      append_escape(static_cast<unsigned char>(text[i]));
      copied_size = i + 1;
    }
    output.append(text, copied_size, valid_size - copied_size);
    if (valid_size < text.size()) output += "\xEF\xBF\xBD";
    text.remove_prefix(std::min(valid_size + 1, text.size()));
  }
}

namespace {

/// `text` must be valid UTF-8.
std::string escape_bidirectional_controls(std::string_view text) {
  std::string output;
  // The encodings of U+2000 to U+2FFF are 0xE2 and two continuation bytes.
  for (size_t offset = 0; (offset = text.find('\xE2')) != text.npos;) {
    const unsigned code_point = 0x2000 | (text[offset + 1] & 0x3F) << 6 | (text[offset + 2] & 0x3F);
    const bool is_control = (code_point >= 0x202A && code_point <= 0x202E) ||
                            (code_point >= 0x2066 && code_point <= 0x2069);
    output += text.substr(0, is_control ? offset : offset + 3);
    if (is_control) output += fmt::format("\\u{:04x}", code_point);
    text.remove_prefix(offset + 3);
  }
  return output += text;
}

}  // namespace

std::string escape_for_terminal(std::string_view text) {
  std::string output;
  append_escaped(output, text, [&](unsigned code_point) {
    if (code_point == '\t' || code_point == '"' || code_point == '\\') {
      output += static_cast<char>(code_point);
    } else {
      fmt::format_to(std::back_inserter(output), "\\x{:02x}", code_point);
    }
  });
  return escape_bidirectional_controls(output);
}

}  // namespace gnomon
