#pragma once

#include <optional>
#include <string_view>

/// Finds the parts of a text that are not worth indexing.
namespace gnomon::documents {

/// Returns the first data: URI or run of base64 or hexadecimal data in `text`, with the quotes and
/// brackets that close it. The data may be wrapped over lines. A digest or a URL is not a blob.
/// The time is linear in the offset of the blob's end.
std::optional<std::string_view> find_blob(std::string_view text);

/// Whether `text` consists of whitespace and at least three characters that draw lines, such as
/// hyphens, asterisks or box-drawing characters.
bool is_separator(std::string_view text);

}  // namespace gnomon::documents
