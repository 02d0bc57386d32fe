#pragma once

// The Model Context Protocol on JSON-RPC 2.0, independent of the transport.

#include <atomic>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "mcp/tools.h"
#include "support/json.h"

namespace gnomon::mcp {

enum class ErrorCode {
  kParseError = -32700,
  kInvalidRequest = -32600,
  kMethodNotFound = -32601,
  kInvalidParams = -32602,
  kInternalError = -32603,
  kUnsupportedProtocolVersion = -32022,
};

struct ProtocolError {
  ErrorCode code;
  std::string message;
  /// A serialized JSON value, or empty.
  std::string data = {};
};

/// `id` is a serialized request id, or empty if it is unknown.
std::string format_error_response(std::string_view id, const ProtocolError& error);

/// Returns the serialized member `key` of `object`, or an empty string unless it is a valid id.
std::string serialize_id(Json object, std::string_view key);
/// Returns an empty string if `message` has no method.
std::string_view get_method(Json message);

/// Serves both the stateless protocol, in which each request has its version in `_meta`, and the
/// earlier versions that start with `initialize`.
class Dispatcher {
 public:
  explicit Dispatcher(Tools& tools) : tools_(tools) {}

  /// Whether `message` may call a tool. Such messages must be handled one at a time, and all others
  /// may be handled concurrently with them.
  static bool is_blocking(Json message);
  /// Returns the response to a message or batch, if it needs one.
  std::optional<std::string> handle_message(Json message, const std::stop_token& stop);

 private:
  std::optional<std::string> handle_request(Json request, const std::stop_token& stop);
  std::string compute_result(std::string_view method, Json params, const std::stop_token& stop);
  void write_initialize_result(JsonWriter& writer, Json params);
  void write_tool_result(JsonWriter& writer, Json params, const std::stop_token& stop);

  Tools& tools_;
  std::atomic<bool> is_initialized_ = false;
};

}  // namespace gnomon::mcp
