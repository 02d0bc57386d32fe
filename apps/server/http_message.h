#pragma once

// The interface between the HTTP transport and the routes. It has no third-party type.

#include <cstddef>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "service/response_body.h"

namespace gnomon::server {

using HttpHeaders = std::vector<std::pair<std::string, std::string>>;

struct HttpRequest {
  /// A HEAD request arrives as "GET"; the transport omits the response body.
  std::string method;
  /// `path` and `query` are percent-encoded, as received. `query` excludes the "?".
  std::string path;
  std::string query;
  /// Header values; empty if absent.
  std::string content_type;
  std::string accept;
  /// De-chunked. Empty for a route with `is_lightweight`.
  std::string body;
  /// A stop is requested when the client disconnects or the shutdown grace period ends.
  std::stop_token stop;
  /// Blocks until `byte_count` bytes of the response memory budget are free, and holds them until
  /// the response is sent. Throws Cancelled on a stop request. Call it before computing and
  /// outside Scheduler::run_task, with the peak size of the results plus the response
  /// body. It is optional below 64 KiB. A second call replaces the first reservation. The transport
  /// already accounts for `body` and its parsed JSON.
  std::function<void(size_t byte_count)> reserve_memory = [](size_t) {};
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  /// The transport adds Content-Length, Connection, WWW-Authenticate (401) and Retry-After (429).
  HttpHeaders headers = {};
  service::ResponseBody body = {};
  /// If set, the transport calls it once: after the last byte, or when the connection closes first.
  std::function<void(bool is_complete)> on_transfer_end = {};
};

/// The properties of a request that follow from its method and path.
struct RouteInfo {
  /// The metrics label, from a small fixed set, such as "/documents/{id}". Empty if the request is
  /// not recorded.
  std::string_view label = {};
  /// If false, the transport does not read the body, and calls `handle` on the I/O thread for the
  /// error response (404 or 405).
  bool exists = false;
  /// Whether the API key, Host and Origin checks apply.
  bool requires_access_check = true;
  /// Whether `handle` needs no body and almost no memory or CPU time. Such a request is exempt from
  /// --max-requests and the memory budgets.
  bool is_lightweight = false;
  /// Whether `handle` also never blocks.
  bool runs_on_io_thread = false;
};

/// Implemented by Router. All methods are thread-safe.
class RequestHandler {
 public:
  virtual ~RequestHandler() = default;

  /// Called on the I/O thread, before the body is read.
  virtual RouteInfo find_route(std::string_view method, std::string_view path) const = 0;
  /// Called on a worker thread, and may block, unless RouteInfo says otherwise. Returns an error
  /// response for an invalid request. It lets Cancelled propagate; the transport reports any other
  /// exception as status 500.
  virtual HttpResponse handle(const HttpRequest& request) = 0;
  /// Formats an error of the transport (400, 401, 403, 408, 413, 415, 417, 429, 431, 500, 501 or
  /// 503) in the schema of the service that `path` belongs to. `method` and `path` may be empty.
  virtual HttpResponse format_error(std::string_view method, std::string_view path, int status,
                                    std::string_view message) const = 0;
};

}  // namespace gnomon::server
