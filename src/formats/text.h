#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/function_ref.h"

namespace gnomon {

inline std::string_view strip_bom(std::string_view text) {
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

/// Removes leading and trailing ASCII whitespace.
std::string_view trim_whitespace(std::string_view text);

/// Returns the longest prefix of at most `max_size` bytes that ends at a character boundary.
std::string_view truncate_utf8(std::string_view text, size_t max_size);

/// Returns the lowercase extension of `path`, such as ".csv", ignoring a final ".gz".
std::string get_format_extension(const std::filesystem::path& path);

/// `extension` is a result of `get_format_extension`.
bool is_json_extension(std::string_view extension);

/// Returns nullopt if `text` is not valid base64.
std::optional<std::string> decode_base64(std::string_view text);

std::string encode_base64(std::string_view bytes);

/// Appends `text` to `output`, with each invalid UTF-8 byte replaced by U+FFFD. For each C0 or C1
/// control character, DEL, double quote and backslash, calls `append_escape` instead.
void append_escaped(std::string& output, std::string_view text,
                    FunctionRef<void(unsigned code_point)> append_escape);

/// Escapes control characters other than tab as \xNN, and bidirectional overrides, embeddings and
/// isolates as \uNNNN, so that a terminal does not interpret them.
std::string escape_for_terminal(std::string_view text);

}  // namespace gnomon
