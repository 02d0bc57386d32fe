#include "server/http_error.h"

#include "support/json.h"

namespace gnomon::server {
namespace {

const char* get_tei_error_type(int status) {
  if (status == 400) return "Empty";
  if (status == 429) return "Overloaded";
  if (status == 503) return "Unhealthy";
  return status >= 500 ? "Backend" : "Validation";
}

void write_openai_error(JsonWriter& writer, const HttpError& error) {
  writer.begin_object().write_member("message", error.message);
  writer.write_member("type", error.status >= 500 ? "server_error" : "invalid_request_error");
  writer.write_member("param", nullptr).write_key("code");
  if (error.status == 401) {
    writer.write("invalid_api_key");
  } else if (error.status == 429) {
    writer.write("rate_limit_exceeded");
  } else {
    writer.write(nullptr);
  }
  writer.end_object();
}

}  // namespace

int get_invalid_request_status(ErrorSchema schema) {
  return schema == ErrorSchema::kTei ? 422 : 400;
}

HttpError to_http_error(ErrorSchema schema, const service::RequestError& error) {
  using enum service::RequestError::Kind;
  if (error.kind == kNotConfigured || error.kind == kNotFound) return {404, error.message};
  const bool has_status_413 = schema == ErrorSchema::kTei || schema == ErrorSchema::kOpenAi;
  return {error.kind == kLimitExceeded && has_status_413 ? 413 : 400, error.message};
}

std::string format_error_body(ErrorSchema schema, const HttpError& error) {
  std::string body;
  JsonWriter writer(body);
  writer.begin_object();
  switch (schema) {
    case ErrorSchema::kTei:
      writer.write_member("error", error.message);
      writer.write_member("error_type", get_tei_error_type(error.status));
      break;
    case ErrorSchema::kOpenAi:
      write_openai_error(writer.write_key("error"), error);
      break;
    case ErrorSchema::kCohere:
      // Cohere's clients read "message", and Jina's read "detail".
      writer.write_member("message", error.message).write_member("detail", error.message);
      break;
    case ErrorSchema::kOllama:
      writer.write_member("error", error.message);
      break;
  }
  writer.end_object();
  return body;
}

}  // namespace gnomon::server
