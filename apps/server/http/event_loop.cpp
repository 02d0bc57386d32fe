#include "server/http/event_loop.h"

#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <cstdlib>

#include "server/http/connection.h"
#include "server/http/listener.h"

namespace gnomon::server {
namespace {

constexpr size_t kMaxConnectionCount = 16384;
/// File descriptors left for the collection and the model.
constexpr size_t kReservedDescriptorCount = 256;
/// The resolution of all timeouts.
constexpr std::chrono::milliseconds kTickInterval{100};
/// The time that cancelled handlers get to return.
constexpr std::chrono::seconds kCancellationTimeout{1};

/// Raises the soft limit on file descriptors, and returns how many of them connections may use.
size_t raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(kMaxConnectionCount + kReservedDescriptorCount, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min<size_t>(kReservedDescriptorCount, limit.rlim_cur / 2);
}

class EventLoop {
 public:
  EventLoop(const Settings& settings, RequestExecutor& executor, Metrics& metrics)
      : context_{settings, executor},
        metrics_(metrics),
        acceptors_(open_listeners(*context_.io, settings.host, settings.port)) {}

  std::string get_url() const {
    const std::string& host = context_.settings.host;
    return fmt::format("http://{}:{}", host.find(':') == host.npos ? host : '[' + host + ']',
                       acceptors_[0].local_endpoint().port());
  }

  void run() {
    signals_.async_wait([this](ErrorCode, int) { start_shutdown(); });
    for (Acceptor& acceptor : acceptors_) accept_connection(acceptor);
    schedule_tick();
    size_t previous_buffered_bytes = 0;
    while (!context_.is_shutting_down || !context_.connections.empty()) {
      context_.io->run_one();
      // Each pass visits every paused connection, so it waits for a significant release.
      if (context_.buffered_bytes + kMinReleasedBytes <= previous_buffered_bytes) {
        resume_connections();
        previous_buffered_bytes = 0;
      }
      previous_buffered_bytes = std::max(previous_buffered_bytes, context_.buffered_bytes);
      metrics_.set_connection_count(context_.connections.size());
    }
  }

 private:
  using Acceptor = boost::asio::ip::tcp::acceptor;
  using ErrorCode = boost::system::error_code;

  static constexpr size_t kMinReleasedBytes = size_t{1} << 20;

  void accept_connection(Acceptor& acceptor) {
    acceptor.async_accept([this, &acceptor](ErrorCode error, Connection::Socket socket) {
      if (context_.is_shutting_down) return;
      const bool is_full = error == boost::asio::error::no_descriptors ||
                           context_.connections.size() >= max_connection_count_;
      const bool has_capacity = is_full ? evict_connection() : !error;
      if (!error) std::make_shared<Connection>(context_, std::move(socket))->start();
      if (has_capacity) return accept_connection(acceptor);
      suspended_acceptors_.push_back(&acceptor);
    });
  }

  /// Closes the connection that has waited longest for its client. Returns false if none waits.
  bool evict_connection() {
    const auto oldest = std::ranges::find_if_not(context_.connections, &Connection::is_handling);
    if (oldest == context_.connections.end()) return false;
    (*oldest)->shared_from_this()->close();
    return true;
  }

  void resume_connections() {
    const std::vector paused(context_.paused_connections.begin(),
                             context_.paused_connections.end());
    for (Connection* connection : paused) connection->shared_from_this()->resume_reading();
  }

  void schedule_tick() {
    timer_.expires_after(kTickInterval);
    timer_.async_wait([this](ErrorCode) {
      resume_connections();
      enforce_timeouts();
      for (Acceptor* acceptor : std::exchange(suspended_acceptors_, {}))
        accept_connection(*acceptor);
      schedule_tick();
    });
  }

  void enforce_timeouts() {
    const auto now = Connection::Clock::now();
    const bool is_memory_exhausted =
        !context_.paused_connections.empty() || context_.executor.is_response_memory_exhausted();
    // A connection that times out moves in the list, or leaves it.
    const std::vector connections(context_.connections.begin(), context_.connections.end());
    for (const auto& connection : connections)
      connection->enforce_timeout(now, is_memory_exhausted);
    if (!context_.is_shutting_down || now < shutdown_deadline_) return;
    for (const auto& connection : connections) {
      if (connection->is_handling()) {
        connection->cancel_request();
      } else {
        connection->close();
      }
    }
    // A forward pass cannot be interrupted. A collection tolerates an exit at any point.
    if (now >= shutdown_deadline_ + kCancellationTimeout) std::_Exit(EXIT_SUCCESS);
  }

  void start_shutdown() {
    // Restores the default action, so that a second signal terminates the process.
    signals_.clear();
    context_.is_shutting_down = true;
    shutdown_deadline_ =
        Connection::Clock::now() + std::chrono::seconds(context_.settings.shutdown_timeout_seconds);
    for (Acceptor& acceptor : acceptors_) acceptor.close();
    enforce_timeouts();
  }

  ConnectionContext context_;
  Metrics& metrics_;
  size_t max_connection_count_ = raise_descriptor_limit();
  std::vector<Acceptor> acceptors_;
  /// These accept again at the next tick.
  std::vector<Acceptor*> suspended_acceptors_;
  boost::asio::signal_set signals_{*context_.io, SIGTERM, SIGINT};
  boost::asio::steady_timer timer_{*context_.io};
  Connection::Clock::time_point shutdown_deadline_;
};

}  // namespace

void run_event_loop(const Settings& settings, RequestExecutor& executor, Metrics& metrics,
                    const std::function<void(const std::string&)>& on_listening) {
  EventLoop loop(settings, executor, metrics);
  on_listening(loop.get_url());
  loop.run();
}

}  // namespace gnomon::server
