#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/function_ref.h"
#include "hub/settings.h"

namespace gnomon {

/// Sends requests to the hub over one connection. Timeouts, truncated transfers, 429 and 5xx are
/// retried, and throw NetworkError if they persist. The token is sent only to the endpoint's host.
class HubConnection {
 public:
  /// Receives the response body in chunks, each with its `offset`. A retry restarts at offset 0.
  using BodyCallback = FunctionRef<void(size_t offset, std::string_view bytes)>;

  explicit HubConnection(const HubSettings& settings);
  ~HubConnection();

  /// Returns the HTTP status. Follows only redirects within the endpoint, since the hub's response
  /// carries the metadata.
  long send_head(const std::string& path);
  /// Returns the HTTP status. Follows all redirects.
  long send_get(const std::string& path, BodyCallback on_body);
  /// Returns a header of the last response, or "" if it is missing.
  std::string get_header(const char* name) const;

  /// Percent-encodes each segment of a path.
  static std::string escape_path(std::string_view path);
  /// Percent-encodes every reserved character, including '/'.
  static std::string escape_segment(const std::string& segment);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gnomon
