#include "mcp/session.h"

#include "gnomon/error.h"
#include "support/cancellation.h"

namespace gnomon::mcp {
namespace {

void preload_model(const std::stop_token& stop, const Collection& collection) try {
  // A download has no stop token, but it polls the thread's InterruptScope.
  thread_local std::stop_token thread_stop;
  thread_stop = stop;
  const InterruptScope scope([] {
    if (thread_stop.stop_requested()) throw Cancelled();
  });
  if (collection.get_status().model) collection.embedder();
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a search retries and reports it.
}

}  // namespace

Session::Session(service::CollectionLocation location, const CollectionOptions& options)
    : location_(std::move(location)),
      base_directory_(location_.project_directory.value_or(std::filesystem::current_path())),
      collection_(location_.path, options),
      model_loader_(preload_model, collection_) {
  if (base_directory_ == std::filesystem::current_path() && base_directory_ != "/")
    path_formatter_ = service::PathFormatter(location_);
}

std::filesystem::path Session::resolve_path(const std::filesystem::path& path) const {
  return (base_directory_ / path).lexically_normal();
}

}  // namespace gnomon::mcp
