#include "service/url_encoding.h"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "support/errors.h"

namespace gnomon::service {
namespace {

void append_percent_encoded(std::string& output, std::string_view text) {
  for (const char byte : text) {
    const bool is_unreserved = (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
                               (byte >= '0' && byte <= '9') || byte == '-' || byte == '.' ||
                               byte == '_' || byte == '~';
    output += is_unreserved ? std::string(1, byte)
                            : fmt::format("%{:02X}", static_cast<unsigned char>(byte));
  }
}

}  // namespace

std::string decode_percent_encoding(std::string_view text) {
  std::string decoded;
  for (size_t index = 0; index < text.size(); ++index) {
    if (text[index] != '%') {
      decoded += text[index];
      continue;
    }
    const std::string_view digits = text.substr(index + 1, 2);
    unsigned char byte = 0;
    const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr;
    if (end - digits.data() != 2) {
      throw_error<InvalidArgument>("the URL has the invalid escape {:?}; encode \"%\" as \"%25\"",
                                   text.substr(index, 3));
    }
    decoded += static_cast<char>(byte);
    index += 2;
  }
  return decoded;
}

QueryParameters parse_query_string(std::string_view query) {
  QueryParameters parameters;
  for (const auto range : std::views::split(query, '&')) {
    std::string field(range.begin(), range.end());
    if (field.empty()) continue;
    std::ranges::replace(field, '+', ' ');
    const size_t separator = field.find('=');
    parameters.emplace_back(
        decode_percent_encoding(field.substr(0, separator)),
        separator == field.npos ? "" : decode_percent_encoding(field.substr(separator + 1)));
  }
  return parameters;
}

std::string format_query_string(const QueryParameters& parameters) {
  std::string query;
  for (const auto& [name, value] : parameters) {
    if (!query.empty()) query += '&';
    append_percent_encoded(query, name);
    query += '=';
    append_percent_encoded(query, value);
  }
  return query;
}

}  // namespace gnomon::service
