#include "server/request_executor.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>

#include "gnomon/error.h"

namespace gnomon::server {
namespace {

/// The JSON parser and the tokenizer keep thread-local buffers of several times the largest input.
constexpr size_t kMaxBodyBytesOnReusedThread = size_t{4} << 10;
/// nginx's status for a request whose client disconnected. It appears only in the metrics.
constexpr int kClientClosedStatus = 499;

/// Returns the peak memory for parsing and tokenizing the JSON text `body`.
size_t estimate_parsing_bytes(std::string_view body) {
  constexpr size_t kBytesPerInputByte = 8;
  constexpr size_t kBytesPerJsonValue = 48;
  // BPE merges a whole word at once.
  constexpr size_t kBytesPerWordByte = 48;
  size_t value_count = 0;
  size_t max_word_size = 0;
  size_t word_size = 0;
  for (char previous = ' '; const char character : body) {
    value_count += character == ',' || character == ':' || character == '[' ? 1 : 0;
    // A run of spaces is also one word.
    word_size = (character == ' ') == (previous == ' ') ? word_size + 1 : 1;
    max_word_size = std::max(max_word_size, word_size);
    previous = character;
  }
  return kBytesPerInputByte * body.size() +
         std::max(kBytesPerJsonValue * value_count, kBytesPerWordByte * max_word_size);
}

}  // namespace

std::optional<HttpResponse> RequestExecutor::handle_header(const HttpRequest& request,
                                                           const AccessHeaders& headers) {
  const RouteInfo route = handler_.find_route(request.method, request.path);
  try {
    if (route.requires_access_check) check_access(settings_, headers);
  } catch (const HttpError& error) {
    return reject_request(request.method, request.path, error);
  }
  if (route.exists && !route.runs_on_io_thread) return std::nullopt;
  return run_handler(request, std::chrono::steady_clock::now(),
                     [&] { return handler_.handle(request); });
}

void RequestExecutor::start_request(HttpRequest request, Completion on_completion) {
  if (!needs_body(request)) {
    return start_worker(
        [this, request = std::move(request), on_completion = std::move(on_completion)] {
          on_completion(run_handler(request, std::chrono::steady_clock::now(),
                                    [&] { return handler_.handle(request); }),
                        nullptr);
        },
        true);
  }
  if (in_flight_count_ >= settings_.max_request_count) {
    throw HttpError{429, fmt::format("in-flight requests are at the limit of {} (--max-requests)",
                                     settings_.max_request_count)};
  }
  const bool reuses_thread = request.body.size() <= kMaxBodyBytesOnReusedThread;
  auto task = [this, request = std::move(request), on_completion = std::move(on_completion),
               start_time = std::chrono::steady_clock::now()]() mutable {
    MemoryBudget::Reservation reservation;
    HttpResponse response =
        run_handler(request, start_time, [&] { return handle_with_memory(request, reservation); });
    std::string().swap(request.body);
    --in_flight_count_;
    on_completion(std::move(response), std::move(reservation));
  };
  ++in_flight_count_;
  try {
    start_worker(std::move(task), reuses_thread);
  } catch (const HttpError&) {
    --in_flight_count_;
    throw;
  }
}

void RequestExecutor::start_worker(std::function<void()> task, bool reuses_thread) try {
  workers_.start_task(std::move(task), reuses_thread);
} catch (const std::system_error& error) {
  throw HttpError{503, fmt::format("cannot create a worker thread: {}", error.what())};
}

HttpResponse RequestExecutor::reject_request(std::string_view method, std::string_view path,
                                             const HttpError& error) {
  record_response(method, path, error.status, std::chrono::steady_clock::now());
  return handler_.format_error(method, path, error.status, error.message);
}

HttpResponse RequestExecutor::handle_with_memory(HttpRequest& request,
                                                 MemoryBudget::Reservation& response_reservation) {
  const size_t parsing_bytes = estimate_parsing_bytes(request.body);
  const MemoryBudget::Reservation parsing_reservation =
      parsing_budget_.reserve(parsing_bytes, request.stop);
  // A request that exceeds the whole parsing budget also displaces responses.
  const size_t excess_bytes = parsing_bytes - std::min(parsing_bytes, kParsingBudgetBytes);
  request.reserve_memory = [&, excess_bytes](size_t byte_count) {
    response_reservation.reset();
    response_reservation = response_budget_.reserve(byte_count + excess_bytes, request.stop);
  };
  request.reserve_memory(0);
  return handler_.handle(request);
}

HttpResponse RequestExecutor::run_handler(const HttpRequest& request, TimePoint start_time,
                                          const std::function<HttpResponse()>& handle_request) {
  HttpResponse response;
  try {
    response = handle_request();
  } catch (const Cancelled&) {
    record_response(request.method, request.path, kClientClosedStatus, start_time);
    // Only a request that the shutdown cancelled still has a client.
    return handler_.format_error(
        request.method, request.path, 503,
        fmt::format("the server is shutting down, and the request did not complete within {} s "
                    "(--shutdown-timeout)",
                    settings_.shutdown_timeout_seconds));
  } catch (const std::exception& error) {
    response = handler_.format_error(request.method, request.path, 500, error.what());
  }
  response.on_transfer_end = [this, method = request.method, path = request.path,
                              status = response.status, start_time](bool is_complete) {
    record_response(method, path, is_complete || status >= 400 ? status : kClientClosedStatus,
                    start_time);
  };
  return response;
}

void RequestExecutor::record_response(std::string_view method, std::string_view path, int status,
                                      TimePoint start_time) {
  const std::string_view label = handler_.find_route(method, path).label;
  if (label.empty()) return;
  metrics_.record_request(
      std::string(label), status,
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count());
}

}  // namespace gnomon::server
