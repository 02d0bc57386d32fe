#pragma once

#include <functional>
#include <string>

#include "server/request_executor.h"

namespace gnomon::server {

/// Serves HTTP/1.x on the calling thread, until SIGTERM or SIGINT and the end of the requests in
/// flight. If a handler still runs one second after the shutdown timeout, it exits the process.
void run_event_loop(const Settings& settings, RequestExecutor& executor, Metrics& metrics,
                    const std::function<void(const std::string& address)>& on_listening);

}  // namespace gnomon::server
