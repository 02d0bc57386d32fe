#pragma once

#include <string>

#include "service/request_error.h"

namespace gnomon::server {

/// Thrown to send an error response.
struct HttpError {
  int status;
  std::string message;
};

/// The service whose statuses and error body a route uses. gnomon's own routes use TEI's.
enum class ErrorSchema { kTei, kOpenAi, kCohere, kOllama };

/// Returns the status of a request that is malformed or has an invalid value.
int get_invalid_request_status(ErrorSchema schema);
HttpError to_http_error(ErrorSchema schema, const service::RequestError& error);
std::string format_error_body(ErrorSchema schema, const HttpError& error);

}  // namespace gnomon::server
