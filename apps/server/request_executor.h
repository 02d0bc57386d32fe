#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>

#include "server/access.h"
#include "server/http_error.h"
#include "server/http_message.h"
#include "server/memory_budget.h"
#include "server/metrics.h"
#include "server/worker_pool.h"

namespace gnomon::server {

/// Applies the access checks and the request and memory limits, runs the handler, and records the
/// metrics. The I/O thread calls its methods.
class RequestExecutor {
 public:
  /// Called on a worker thread. The reservation covers the response until it is sent.
  using Completion = std::function<void(HttpResponse, MemoryBudget::Reservation)>;

  /// The arguments must outlive this object.
  RequestExecutor(RequestHandler& handler, const Settings& settings, Metrics& metrics)
      : handler_(handler), settings_(settings), metrics_(metrics) {}

  /// Returns the response if the header alone determines it without blocking. Otherwise the caller
  /// reads the body if `needs_body`, and calls `start_request`.
  std::optional<HttpResponse> handle_header(const HttpRequest& request,
                                            const AccessHeaders& headers);
  bool needs_body(const HttpRequest& request) const {
    return !handler_.find_route(request.method, request.path).is_lightweight;
  }
  /// Starts the handler on a worker thread. Throws HttpError if the server is at its limit.
  void start_request(HttpRequest request, Completion on_completion);
  HttpResponse reject_request(std::string_view method, std::string_view path,
                              const HttpError& error);

  size_t get_in_flight_count() const { return in_flight_count_; }
  /// Whether a request waits for memory that unsent responses may hold.
  bool is_response_memory_exhausted() const { return response_budget_.has_waiters(); }

 private:
  using TimePoint = std::chrono::steady_clock::time_point;

  static constexpr size_t kParsingBudgetBytes = size_t{144} << 20;
  static constexpr size_t kResponseBudgetBytes = size_t{80} << 20;

  void start_worker(std::function<void()> task, bool reuses_thread);
  /// Blocks until the request's memory is reserved, and calls the handler.
  HttpResponse handle_with_memory(HttpRequest& request,
                                  MemoryBudget::Reservation& response_reservation);
  /// Converts the exceptions of `handle_request` to responses. The status is recorded when the
  /// transfer of the response ends.
  HttpResponse run_handler(const HttpRequest& request, TimePoint start_time,
                           const std::function<HttpResponse()>& handle_request);
  void record_response(std::string_view method, std::string_view path, int status,
                       TimePoint start_time);

  RequestHandler& handler_;
  const Settings& settings_;
  Metrics& metrics_;
  std::atomic<size_t> in_flight_count_ = 0;
  /// A request reserves from these in this order, which rules out a deadlock.
  MemoryBudget parsing_budget_{kParsingBudgetBytes};
  MemoryBudget response_budget_{kResponseBudgetBytes};
  WorkerPool workers_;
};

}  // namespace gnomon::server
