#pragma once

#include <optional>
#include <string>

#include "server/settings.h"

namespace gnomon::server {

/// Rejects a non-loopback `host` unless `api_key` or `allow_unauthenticated` is set.
void validate_settings(const Settings& settings);

struct AccessHeaders {
  std::string authorization;
  std::string host;
  std::optional<std::string> origin;
};

/// Throws HttpError: 401 for an invalid API key, or 403 for a Host or Origin that is not allowed.
/// With a key, any Origin is allowed, and any Host unless `allowed_hosts` is set.
void check_access(const Settings& settings, const AccessHeaders& headers);

}  // namespace gnomon::server
