#pragma once

#include <boost/beast/http/basic_parser.hpp>
#include <string_view>

#include "server/access.h"
#include "server/http_message.h"

namespace gnomon::server {

/// Parses one request incrementally, and stores only the header fields that the server uses. Its
/// memory grows with the bytes received, whatever length the client declares.
class RequestParser final : public boost::beast::http::basic_parser<true> {
 public:
  static constexpr size_t kMaxHeaderBytes = size_t{32} << 10;

  explicit RequestParser(size_t max_body_bytes);

  /// Consumes a prefix of `input` and returns its size. It stops at the end of the header, and at
  /// the end of the request. Throws HttpError for an invalid request.
  size_t parse(std::string_view input);
  /// Throws HttpError if the header announces a body that the server cannot accept.
  void validate_body_headers() const;
  /// Returns the size of the stored header fields and body.
  size_t count_stored_bytes() const { return header_bytes_ + request.body.size(); }
  bool expects_continue() const { return is_http_1_1_ && !expectation_.empty(); }

  HttpRequest request;
  AccessHeaders access_headers;
  bool is_head = false;

 private:
  using ErrorCode = boost::beast::error_code;
  using Field = boost::beast::http::field;
  using StringView = boost::beast::string_view;

  [[noreturn]] void throw_body_too_large() const;

  void on_request_impl(boost::beast::http::verb, StringView method, StringView target, int version,
                       ErrorCode&) override;
  void on_field_impl(Field field, StringView, StringView value, ErrorCode&) override;
  void on_header_impl(ErrorCode&) override;
  size_t on_body_impl(StringView bytes, ErrorCode&) override;
  size_t on_chunk_body_impl(uint64_t, StringView bytes, ErrorCode& error) override {
    return on_body_impl(bytes, error);
  }
  void on_response_impl(int, StringView, int, ErrorCode&) override {}
  void on_trailer_field_impl(Field, StringView, StringView, ErrorCode&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, ErrorCode&) override {}
  void on_chunk_header_impl(uint64_t, StringView, ErrorCode&) override {}
  void on_finish_impl(ErrorCode&) override {}

  size_t max_body_bytes_;
  size_t header_bytes_ = 0;
  bool is_http_1_1_ = true;
  bool has_host_field_ = false;
  bool has_absolute_target_ = false;
  std::string expectation_;
  std::string transfer_encoding_;
  std::string content_encoding_;
};

}  // namespace gnomon::server
