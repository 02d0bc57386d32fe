#include "server/http/request_parser.h"

#include <fmt/format.h>

#include <algorithm>

#include "server/http_error.h"

namespace gnomon::server {

using boost::beast::iequals;

RequestParser::RequestParser(size_t max_body_bytes) : max_body_bytes_(max_body_bytes) {
  header_limit(kMaxHeaderBytes);
  // The body limit is checked after the API key.
  body_limit(boost::none);
}

size_t RequestParser::parse(std::string_view input) {
  using boost::beast::http::error;
  // RFC 9112, section 2.2: empty lines before the request line are ignored.
  const size_t skipped_count =
      request.method.empty() ? std::min(input.find_first_not_of("\r\n"), input.size()) : 0;
  input.remove_prefix(skipped_count);
  if (input.empty()) return skipped_count;
  eager(is_header_done());
  ErrorCode code;
  const size_t parsed_count = put({input.data(), input.size()}, code);
  if (code == error::header_limit)
    throw HttpError{431, fmt::format("the header exceeds the limit of {} bytes", kMaxHeaderBytes)};
  if (code && code != error::need_more)
    throw HttpError{400, fmt::format("invalid HTTP request: {}", code.message())};
  return skipped_count + parsed_count;
}

void RequestParser::validate_body_headers() const {
  if (content_length().value_or(0) > max_body_bytes_) throw_body_too_large();
  if (!content_encoding_.empty() && !iequals(content_encoding_, "identity")) {
    throw HttpError{415, fmt::format("Content-Encoding is {:?}; expected an uncompressed body",
                                     content_encoding_)};
  }
  if (expects_continue() && !iequals(expectation_, "100-continue"))
    throw HttpError{417, fmt::format("Expect is {:?}; expected 100-continue", expectation_)};
}

void RequestParser::throw_body_too_large() const {
  throw HttpError{413, fmt::format("the request body exceeds the limit of {} bytes (--max-body)",
                                   max_body_bytes_)};
}

void RequestParser::on_request_impl(boost::beast::http::verb /*verb*/, StringView method,
                                    StringView target, int version, ErrorCode& /*error*/) {
  header_bytes_ += method.size() + target.size();
  is_http_1_1_ = version == 11;
  is_head = method == "HEAD";
  request.method = is_head ? "GET" : method;
  // HTTP/1.0 does not require Host, but every browser sends it.
  if (!is_http_1_1_) access_headers.host = "localhost";
  constexpr StringView kScheme = "http://";
  has_absolute_target_ = iequals(target.substr(0, kScheme.size()), kScheme);
  if (has_absolute_target_) {
    target.remove_prefix(kScheme.size());
    access_headers.host = target.substr(0, target.find_first_of("/?"));
    target.remove_prefix(access_headers.host.size());
  }
  const size_t path_size = std::min(target.find('?'), target.size());
  request.path = path_size == 0 ? "/" : target.substr(0, path_size);
  request.query = target.substr(std::min(path_size + 1, target.size()));
}

void RequestParser::on_field_impl(Field field, StringView /*name*/, StringView value,
                                  ErrorCode& /*error*/) {
  const auto append_value = [&](std::string& values) {
    if (!values.empty()) values += ", ";
    values += value;
    header_bytes_ += value.size() + 2;
  };
  switch (field) {
    case Field::host:
      if (has_host_field_) throw HttpError{400, "invalid HTTP request: Host is given twice"};
      has_host_field_ = true;
      if (has_absolute_target_) return;
      access_headers.host.clear();
      return append_value(access_headers.host);
    case Field::origin:
      return append_value(access_headers.origin ? *access_headers.origin
                                                : access_headers.origin.emplace());
    case Field::authorization:
      return append_value(access_headers.authorization);
    case Field::accept:
      return append_value(request.accept);
    case Field::content_type:
      return append_value(request.content_type);
    case Field::content_encoding:
      return append_value(content_encoding_);
    case Field::transfer_encoding:
      return append_value(transfer_encoding_);
    case Field::expect:
      return append_value(expectation_);
    default:
      return;
  }
}

void RequestParser::on_header_impl(ErrorCode& /*error*/) {
  // Beast ignores other encodings, so their body would be parsed as the next request.
  if (!transfer_encoding_.empty() && !iequals(transfer_encoding_, "chunked")) {
    throw HttpError{501,
                    fmt::format("Transfer-Encoding is {:?}; expected chunked", transfer_encoding_)};
  }
}

size_t RequestParser::on_body_impl(StringView bytes, ErrorCode& /*error*/) {
  if (request.body.size() + bytes.size() > max_body_bytes_) throw_body_too_large();
  request.body += bytes;
  return bytes.size();
}

}  // namespace gnomon::server
