#include "service/api_request.h"

#include <algorithm>

#include "service/request_error.h"

namespace gnomon::service {

const Embedder& ApiRequest::require_embedder() const {
  if (models.embedder) return *models.embedder;
  throw RequestError{RequestError::Kind::kNotConfigured,
                     "no embedding model is loaded, since the collection had none when the server "
                     "started"};
}

const Reranker& ApiRequest::require_reranker() const {
  if (models.reranker) return *models.reranker;
  throw RequestError{RequestError::Kind::kNotConfigured,
                     "no reranker is loaded; start the server with --rerank"};
}

Collection ApiRequest::require_collection() const {
  if (models.collection) return *models.collection;
  throw RequestError{RequestError::Kind::kNotConfigured,
                     "no collection is loaded; start the server with --collection"};
}

PathFilter ApiRequest::resolve_paths(PathFilter filter) const {
  if (!filter.paths || !models.project_directory) return filter;
  for (std::filesystem::path& path : *filter.paths) {
    if (!path.empty()) path = *models.project_directory / path;
  }
  return filter;
}

std::string ApiRequest::run_read_task(Scheduler::TaskKind kind, size_t estimated_bytes,
                                      const std::function<std::string()>& format_response) const {
  constexpr size_t kMinReservedBytes = size_t{64} << 10;
  for (size_t reserved_bytes = std::max(estimated_bytes, kMinReservedBytes);;) {
    reserve_memory(reserved_bytes);
    std::string response;
    scheduler.run_task(kind, stop, [&] { response = format_response(); });
    if (response.size() <= reserved_bytes) return response;
    // The margin is for a collection that grows in the meantime.
    reserved_bytes = response.size() + response.size() / 4;
  }
}

}  // namespace gnomon::service
