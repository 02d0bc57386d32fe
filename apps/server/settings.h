#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gnomon::server {

struct Settings {
  std::string host = "127.0.0.1";
  /// 0 selects a free port.
  int port = 8080;
  std::string api_key;
  /// Allows a non-loopback `host` without an `api_key`.
  bool allow_unauthenticated = false;
  /// Additional Host header values to accept. If it is empty, `api_key` disables the Host check.
  std::vector<std::string> allowed_hosts;
  /// Enables the routes that upsert and delete documents.
  bool is_writable = false;
  size_t max_body_bytes = size_t{8} << 20;
  size_t max_input_count = 2048;
  /// Counts running and queued requests.
  size_t max_request_count = 512;
  /// The time that a client may take to send or receive 64 KiB, or stay idle.
  size_t client_timeout_seconds = 60;
  /// The grace period after SIGTERM or SIGINT. The default ends before that of Kubernetes.
  size_t shutdown_timeout_seconds = 25;
};

}  // namespace gnomon::server
