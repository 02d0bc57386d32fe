#pragma once

#include <string>
#include <string_view>

#include "server/http_message.h"

namespace gnomon::server {

/// Every response starts with these bytes.
inline constexpr std::string_view kStatusLinePrefix = "HTTP/1.1 ";

/// Returns the status line and the header fields, including the final empty line.
std::string format_response_header(const HttpResponse& response, bool keeps_alive);

}  // namespace gnomon::server
