#include "mcp/protocol.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "gnomon/error.h"
#include "gnomon/version.h"
#include "support/text.h"

namespace gnomon::mcp {
namespace {

/// Newest first. All but the first start with `initialize`.
constexpr std::array<std::string_view, 5> kProtocolVersions = {
    "2026-07-28", "2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};
constexpr std::string_view kVersionKey = "io.modelcontextprotocol/protocolVersion";
constexpr std::string_view kCapabilitiesKey = "io.modelcontextprotocol/clientCapabilities";
constexpr size_t kMaxBatchSize = 64;
/// An error may quote the request.
constexpr size_t kMaxErrorMessageSize = 1024;

void write_server_info(JsonWriter& writer) {
  writer.begin_object().write_member("name", "gnomon").write_member("version", kVersion);
  writer.end_object();
}

void write_server_description(JsonWriter& writer) {
  writer.write_key("capabilities").write_serialized(R"({"tools":{}})");
  writer.write_member("instructions", Tools::get_instructions());
}

/// The server's description and tools change only with the executable.
void write_cache_hints(JsonWriter& writer) {
  writer.write_member("ttlMs", 3'600'000).write_member("cacheScope", "public");
}

void validate_request_metadata(Json metadata) {
  const auto require_member = [&](std::string_view key, Json::Type type) {
    if (metadata[key].type() == type) return;
    throw ProtocolError{
        ErrorCode::kInvalidParams,
        fmt::format("params._meta has no valid {}; before version {}, send initialize first", key,
                    kProtocolVersions[0])};
  };
  require_member(kVersionKey, Json::Type::kString);
  const std::string_view version = metadata[kVersionKey].string();
  if (std::ranges::count(kProtocolVersions, version) == 0) {
    ProtocolError error{ErrorCode::kUnsupportedProtocolVersion, "unsupported protocol version"};
    JsonWriter writer(error.data);
    writer.begin_object().write_key("supported").write_array(kProtocolVersions);
    writer.write_member("requested", version).end_object();
    throw std::move(error);
  }
  require_member(kCapabilitiesKey, Json::Type::kObject);
}

bool has_string_member(Json object, std::string_view key) {
  return object.type() == Json::Type::kObject && object[key].type() == Json::Type::kString;
}

}  // namespace

std::string format_error_response(std::string_view id, const ProtocolError& error) {
  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("jsonrpc", "2.0");
  writer.write_key("id").write_serialized(id.empty() ? "null" : id);
  writer.write_key("error").begin_object().write_member("code", static_cast<int>(error.code));
  writer.write_member("message", truncate_utf8(error.message, kMaxErrorMessageSize));
  if (!error.data.empty()) writer.write_key("data").write_serialized(error.data);
  writer.end_object().end_object();
  return response;
}

std::string serialize_id(Json object, std::string_view key) {
  if (object.type() != Json::Type::kObject) return {};
  const Json id = object[key];
  return id.type() == Json::Type::kString || id.type() == Json::Type::kNumber ? id.dump() : "";
}

std::string_view get_method(Json message) {
  return has_string_member(message, "method") ? message["method"].string() : "";
}

bool Dispatcher::is_blocking(Json message) {
  return message.type() == Json::Type::kArray || get_method(message) == "tools/call";
}

std::optional<std::string> Dispatcher::handle_message(Json message, const std::stop_token& stop) {
  if (message.type() != Json::Type::kArray) return handle_request(message, stop);
  // Version 2025-03-26 requires servers to accept batches.
  if (message.size() == 0 || message.size() > kMaxBatchSize) {
    return format_error_response(
        "", {ErrorCode::kInvalidRequest, fmt::format("the batch has {} messages; expected 1 to {}",
                                                     message.size(), kMaxBatchSize)});
  }
  std::vector<std::string> responses;
  for (const Json request : message) {
    if (auto response = handle_request(request, stop)) responses.push_back(std::move(*response));
  }
  if (responses.empty()) return std::nullopt;
  return fmt::format("[{}]", fmt::join(responses, ","));
}

std::optional<std::string> Dispatcher::handle_request(Json request, const std::stop_token& stop) {
  const std::string id = serialize_id(request, "id");
  const std::string_view method = get_method(request);
  if (!has_string_member(request, "jsonrpc") || request["jsonrpc"].string() != "2.0" ||
      method.empty() || (request.contains("id") && id.empty())) {
    return format_error_response(
        id, {ErrorCode::kInvalidRequest,
             R"(expected an object with "jsonrpc": "2.0", a method, and a string or integer id)"});
  }
  if (id.empty()) return std::nullopt;
  try {
    return fmt::format(R"({{"jsonrpc":"2.0","id":{},"result":{}}})", id,
                       compute_result(method, request["params"], stop));
  } catch (const ProtocolError& error) {
    return format_error_response(id, error);
  } catch (const FormatError& error) {
    return format_error_response(id, {ErrorCode::kInvalidParams, error.what()});
  }
}

std::string Dispatcher::compute_result(std::string_view method, Json params,
                                       const std::stop_token& stop) {
  const bool needs_no_metadata = is_initialized_ || method == "initialize" || method == "ping";
  const bool is_stateless = params["_meta"].contains(kVersionKey) || !needs_no_metadata;
  if (is_stateless) validate_request_metadata(params["_meta"]);

  std::string result;
  JsonWriter writer(result);
  writer.begin_object();
  if (method == "initialize") {
    write_initialize_result(writer, params);
  } else if (method == "server/discover") {
    writer.write_key("supportedVersions").write_array(kProtocolVersions);
    write_server_description(writer);
    write_cache_hints(writer);
  } else if (method == "tools/list") {
    if (params["cursor"]) params["cursor"].reject("is invalid: the list has a single page");
    writer.write_key("tools").write(Tools::get_definitions());
    if (is_stateless) write_cache_hints(writer);
  } else if (method == "tools/call") {
    write_tool_result(writer, params, stop);
  } else if (method != "ping") {
    throw ProtocolError{ErrorCode::kMethodNotFound, fmt::format("unknown method {:?}", method)};
  }
  if (is_stateless) {
    writer.write_member("resultType", "complete").write_key("_meta").begin_object();
    write_server_info(writer.write_key("io.modelcontextprotocol/serverInfo"));
    writer.end_object();
  }
  writer.end_object();
  return result;
}

void Dispatcher::write_initialize_result(JsonWriter& writer, Json params) {
  const auto versions = std::span(kProtocolVersions).subspan(1);
  const std::string_view requested = params["protocolVersion"].string();
  writer.write_member("protocolVersion",
                      std::ranges::count(versions, requested) > 0 ? requested : versions[0]);
  write_server_info(writer.write_key("serverInfo"));
  write_server_description(writer);
  is_initialized_ = true;
}

void Dispatcher::write_tool_result(JsonWriter& writer, Json params, const std::stop_token& stop) {
  const std::string_view name = params["name"].string();
  const Tools::Handler handler = Tools::find_handler(name);
  if (handler == nullptr)
    throw ProtocolError{ErrorCode::kInvalidParams, fmt::format("unknown tool {:?}", name)};
  const Json arguments = params["arguments"];
  if (arguments && arguments.type() != Json::Type::kObject) arguments.reject("must be an object");
  std::string text;
  bool is_error = false;
  try {
    text = (tools_.*handler)(arguments, stop);
  } catch (const std::exception& error) {
    // Unlike a protocol error, this reaches the model, which can correct its arguments.
    text = truncate_utf8(error.what(), kMaxErrorMessageSize);
    is_error = true;
  }
  writer.write_key("content").begin_array().begin_object().write_member("type", "text");
  writer.write_member("text", text).end_object().end_array().write_member("isError", is_error);
}

}  // namespace gnomon::mcp
