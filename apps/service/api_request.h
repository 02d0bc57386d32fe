#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "service/models.h"
#include "service/response_body.h"
#include "service/scheduler.h"
#include "service/url_encoding.h"
#include "support/json.h"

namespace gnomon::service {

struct RequestLimits {
  size_t max_body_bytes;
  /// Limits the texts, documents and hits of one request.
  size_t max_input_count;
  size_t max_request_count;
};

/// The argument of a handler, which returns a JSON response body. For an invalid request, a handler
/// throws RequestError, InvalidArgument, or a FormatError that starts with the name of `body`.
struct ApiRequest {
  /// These throw RequestError (kNotConfigured) if the server has no such object.
  const Embedder& require_embedder() const;
  const Reranker& require_reranker() const;
  Collection require_collection() const;
  /// Resolves relative paths against the directory of a served project.
  PathFilter resolve_paths(PathFilter filter) const;

  /// Runs `format_response` as a scheduler task, for a response whose size is not known in advance.
  /// A response above `estimated_bytes` is discarded, and computed again once its memory has been
  /// reserved, so `format_response` must have no side effects.
  std::string run_read_task(Scheduler::TaskKind kind, size_t estimated_bytes,
                            const std::function<std::string()>& format_response) const;

  const Models& models;
  Scheduler& scheduler;
  RequestLimits limits;
  Json body;
  /// The decoded value of "{id}" in the route.
  std::string id;
  QueryParameters query;
  std::stop_token stop;
  /// As in HttpRequest.
  const std::function<void(size_t byte_count)>& reserve_memory;
};

}  // namespace gnomon::service
