#pragma once

#include <functional>
#include <string>

#include "server/settings.h"
#include "service/models.h"

namespace gnomon::server {

/// Returns after SIGTERM or SIGINT, once the in-flight requests have completed or been cancelled.
void serve(const service::Models& models, const Settings& settings,
           const std::function<void(const std::string& address)>& on_listening);

}  // namespace gnomon::server
