#include "server/http/response_header.h"

#include <fmt/format.h>

#include <boost/beast/http/status.hpp>

namespace gnomon::server {

std::string format_response_header(const HttpResponse& response, bool keeps_alive) {
  namespace http = boost::beast::http;
  const std::string_view reason = http::obsolete_reason(http::int_to_status(response.status));
  std::string header = fmt::format("{}{} {}\r\nConnection: {}\r\n", kStatusLinePrefix,
                                   response.status, reason, keeps_alive ? "keep-alive" : "close");
  const auto append_field = [&](std::string_view name, const auto& value) {
    fmt::format_to(std::back_inserter(header), "{}: {}\r\n", name, value);
  };
  if (response.status != 204) {
    append_field("Content-Type", response.content_type);
    append_field("Content-Length", response.body.text.size() + response.body.remaining_size);
  }
  if (response.status == 401) append_field("WWW-Authenticate", "Bearer");
  if (response.status == 429) append_field("Retry-After", 1);
  for (const auto& [name, value] : response.headers) append_field(name, value);
  header += "\r\n";
  return header;
}

}  // namespace gnomon::server
