#include "server/routes.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "server/embedded_assets.h"
#include "server/http_error.h"
#include "service/cohere_api.h"
#include "service/collection_read_api.h"
#include "service/collection_write_api.h"
#include "service/ollama_api.h"
#include "service/openai_api.h"
#include "service/tei_api.h"
#include "support/errors.h"
#include "support/text.h"

namespace gnomon::server {
namespace {

/// The JsonDocument name, which prefixes every error message about the request body.
constexpr std::string_view kRequestBodyName = "the request";
/// At the end of a route's path, it matches any non-empty suffix, including slashes.
constexpr std::string_view kIdPlaceholder = "{id}";

enum RouteFlag : unsigned {
  kNoRouteFlags = 0,
  kReadsQueryString = 1,
  kRequiresWritable = 2,
  kSkipsAccessCheck = 4,
  kChecksCollection = 8,
};

}  // namespace

struct Router::Route {
  bool matches_path(std::string_view request_path) const {
    if (!path.ends_with(kIdPlaceholder)) return request_path == path;
    const std::string_view prefix = path.substr(0, path.size() - kIdPlaceholder.size());
    return request_path.starts_with(prefix) && request_path.size() > prefix.size();
  }

  std::string_view method;
  std::string_view path;
  ErrorSchema error_schema;
  /// Runs on a worker thread. Null if `get_resource` is set.
  std::function<service::ResponseBody(const service::ApiRequest&)> api_handler;
  unsigned flags = kNoRouteFlags;
  /// Runs on the I/O thread, unless it checks a collection.
  HttpResponse (Router::*get_resource)() const = nullptr;
};

/// assets/openapi.json describes each of these.
const std::vector<Router::Route> Router::kRoutes = [] {
  using enum ErrorSchema;
  using namespace service;
  return std::vector<Route>{
      {"POST", "/v1/embeddings", kOpenAi, handle_openai_embeddings},
      {"GET", "/v1/models", kOpenAi, handle_openai_model_list},
      {"GET", "/v1/models/{id}", kOpenAi, handle_openai_model},
      {"POST", "/", kTei, handle_tei_embed},
      {"POST", "/embed", kTei, handle_tei_embed},
      {"POST", "/rerank", kTei, handle_tei_rerank},
      {"POST", "/tokenize", kTei, handle_tei_tokenize},
      {"GET", "/info", kTei, handle_tei_info},
      {"POST", "/v1/rerank", kCohere, handle_cohere_rerank_v1},
      {"POST", "/v2/rerank", kCohere, handle_cohere_rerank_v2},
      {"POST", "/api/embed", kOllama, handle_ollama_embed},
      {"POST", "/search", kTei, handle_search},
      {"GET", "/documents", kTei, handle_document_list, kReadsQueryString},
      {"GET", "/documents/{id}", kTei, handle_document},
      {"DELETE", "/documents/{id}", kTei, handle_document_delete, kRequiresWritable},
      {"POST", "/upsert", kTei, handle_upsert, kRequiresWritable},
      {"POST", "/delete", kTei, handle_delete, kRequiresWritable},
      {"GET", "/", kTei, nullptr, kNoRouteFlags, &Router::get_search_page},
      {"GET", "/openapi.json", kTei, nullptr, kNoRouteFlags, &Router::get_openapi_description},
      {"GET", "/metrics", kTei, nullptr, kNoRouteFlags, &Router::get_metrics},
      {"GET", "/health", kTei, nullptr, kSkipsAccessCheck | kChecksCollection, &Router::get_health},
  };
}();

const Router::Route* Router::match_route(std::string_view method, std::string_view path) {
  const auto route = std::ranges::find_if(kRoutes, [&](const Route& candidate) {
    return candidate.method == method && candidate.matches_path(path);
  });
  return route == kRoutes.end() ? nullptr : &*route;
}

RouteInfo Router::find_route(std::string_view method, std::string_view path) const {
  const Route* route = match_route(method, path);
  if (route == nullptr) return {};
  const bool is_resource = route->get_resource != nullptr;
  const bool checks_collection = (route->flags & kChecksCollection) != 0 && health_monitor_;
  return {.label = is_resource ? "" : route->path,
          .exists = true,
          .requires_access_check = (route->flags & kSkipsAccessCheck) == 0,
          .is_lightweight = is_resource,
          .runs_on_io_thread = is_resource && !checks_collection};
}

HttpResponse Router::handle(const HttpRequest& request) {
  const Route* route = match_route(request.method, request.path);
  if (route == nullptr) return handle_unknown_route(request);
  if (route->get_resource != nullptr) return (this->*route->get_resource)();
  HttpError error{get_invalid_request_status(route->error_schema), ""};
  try {
    return call_api_handler(*route, request);
  } catch (const HttpError& http_error) {
    error = http_error;
  } catch (const service::RequestError& request_error) {
    error = to_http_error(route->error_schema, request_error);
  } catch (const InvalidArgument& argument_error) {
    error.message = argument_error.what();
  } catch (const FormatError& parse_error) {
    error.message = parse_error.what();
    if (!error.message.starts_with(kRequestBodyName)) throw;
  } catch (const FileError& file_error) {
    if (file_error.code() != std::errc::device_or_resource_busy) throw;
    error = {503, file_error.what()};
  }
  return format_error(request.method, request.path, error.status, error.message);
}

HttpResponse Router::call_api_handler(const Route& route, const HttpRequest& request) const {
  if ((route.flags & kRequiresWritable) != 0 && !settings_.is_writable)
    throw HttpError{403, "the server is read-only; start it with --collection and --writable"};
  if ((route.flags & kReadsQueryString) == 0 && !request.query.empty())
    throw_error<InvalidArgument>("{} {} does not accept a query string", route.method, route.path);
  if (route.method != "POST" && !request.body.empty())
    throw_error<InvalidArgument>("{} {} does not accept a body", route.method, route.path);
  const JsonDocument body =
      route.method == "POST" ? JsonDocument(request.body, kRequestBodyName) : JsonDocument();
  const size_t id_offset = std::min(route.path.find(kIdPlaceholder), request.path.size());
  return {.body = route.api_handler(
              {models_,
               scheduler_,
               {settings_.max_body_bytes, settings_.max_input_count, settings_.max_request_count},
               body.root(),
               service::decode_percent_encoding(std::string_view(request.path).substr(id_offset)),
               service::parse_query_string(request.query),
               request.stop,
               request.reserve_memory})};
}

HttpResponse Router::handle_unknown_route(const HttpRequest& request) const {
  std::vector<std::string> route_names;
  std::vector<std::string_view> allowed_methods;
  for (const Route& route : kRoutes) {
    route_names.push_back(fmt::format("{} {}", route.method, route.path));
    if (route.matches_path(request.path)) allowed_methods.push_back(route.method);
  }
  if (allowed_methods.empty()) {
    return format_error(request.method, request.path, 404,
                        fmt::format("Not Found; the routes are: {}", fmt::join(route_names, ", ")));
  }
  if (std::ranges::count(allowed_methods, "GET") > 0) allowed_methods.emplace_back("HEAD");
  const std::string methods = fmt::to_string(fmt::join(allowed_methods, ", "));
  HttpResponse response = format_error(request.method, request.path, 405,
                                       "Method Not Allowed; expected one of: " + methods);
  response.headers.emplace_back("Allow", methods);
  return response;
}

HttpResponse Router::format_error(std::string_view method, std::string_view path, int status,
                                  std::string_view message) const {
  // A browser cannot send a bearer token when it navigates. It displays the body of this response,
  // and the page, which contains no data, then asks for the key.
  if (status == 401 && method == "GET" && path == "/" && models_.collection) {
    HttpResponse response = get_search_page();
    response.status = status;
    return response;
  }
  const auto route = std::ranges::find_if(
      kRoutes, [&](const Route& candidate) { return candidate.matches_path(path); });
  const ErrorSchema schema = route != kRoutes.end()     ? route->error_schema
                             : path.starts_with("/v1/") ? ErrorSchema::kOpenAi
                                                        : ErrorSchema::kTei;
  // A message can quote a value of the request, which can be as large as the body.
  constexpr size_t kMaxMessageSize = 2048;
  return {.status = status,
          .body = format_error_body(
              schema, {status, std::string(truncate_utf8(message, kMaxMessageSize))})};
}

HttpResponse Router::get_health() const {
  if (health_monitor_ && !health_monitor_->check_collection()) {
    // This route needs no API key, so the message omits the path.
    return format_error(
        "GET", "/health", 503,
        "the collection's file is missing or unreadable, or was replaced by an incompatible one");
  }
  return {.body = std::string(R"({"status":"ok"})")};
}

HttpResponse Router::get_metrics() const {
  return {.content_type = "text/plain; version=0.0.4", .body = format_metrics_()};
}

HttpResponse Router::get_openapi_description() const {
  return {.body = std::string(kOpenApiDescription)};
}

HttpResponse Router::get_search_page() const {
  if (!models_.collection)
    return format_error("GET", "/", 404, "the search page requires --collection");
  const std::string policy = fmt::format(
      "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src 'self'; "
      "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'; trusted-types 'none'",
      encode_base64(kSearchPageScriptHash), encode_base64(kSearchPageStyleHash));
  return {.content_type = "text/html; charset=utf-8",
          .headers = {{"Content-Security-Policy", policy}, {"X-Content-Type-Options", "nosniff"}},
          .body = std::string(kSearchPageHtml)};
}

}  // namespace gnomon::server
