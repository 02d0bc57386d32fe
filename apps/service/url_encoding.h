#pragma once

// Percent-encoding (RFC 3986) and query strings.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gnomon::service {

/// Decoded names and values, in order. A name may be repeated.
using QueryParameters = std::vector<std::pair<std::string, std::string>>;

/// Throws InvalidArgument for a "%" that two hexadecimal digits do not follow.
std::string decode_percent_encoding(std::string_view text);
/// Also decodes "+" as a space.
QueryParameters parse_query_string(std::string_view query);
std::string format_query_string(const QueryParameters& parameters);

}  // namespace gnomon::service
