#include "mcp/stdio_server.h"

#include <fmt/format.h>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>

#include "gnomon/error.h"
#include "mcp/protocol.h"
#include "support/text.h"

namespace gnomon::mcp {
namespace {

constexpr size_t kMaxMessageSize = size_t{1} << 20;
constexpr size_t kMaxPendingCallCount = 256;

/// Reads one line of standard input, and keeps at most kMaxMessageSize + 1 bytes of it. Returns
/// false at the end of the input.
bool read_message_line(std::string& line) {
  line.clear();
  int character = 0;
  while ((character = getchar_unlocked()) != EOF && character != '\n') {
    if (line.size() <= kMaxMessageSize) line += static_cast<char>(character);
  }
  return character != EOF || !line.empty();
}

/// A failure means that the client has exited, which also ends the input.
void write_message_line(const std::string& message) {
  std::fputs((message + '\n').c_str(), stdout);
  std::fflush(stdout);
}

/// Runs tool calls in order on a worker thread, so that pings and cancellations are handled
/// meanwhile.
class CallQueue {
 public:
  CallQueue(Tools& tools, Dispatcher& dispatcher)
      : dispatcher_(dispatcher), worker_([this, &tools](const std::stop_token& end_of_input) {
          tools.warm_up(end_of_input);
          run_calls(end_of_input);
        }) {}

  void push_call(const JsonDocument& message) {
    std::string id = serialize_id(message.root(), "id");
    const std::scoped_lock lock(mutex_);
    if (calls_.size() == kMaxPendingCallCount) {
      return write_message_line(format_error_response(
          id, {ErrorCode::kInternalError,
               fmt::format("more than {} calls are pending", kMaxPendingCallCount)}));
    }
    calls_.push_back({message, std::move(id)});
    has_calls_.notify_one();
  }

  void cancel_call(std::string_view id) {
    const std::scoped_lock lock(mutex_);
    for (Call& call : calls_) {
      if (!id.empty() && call.id == id) call.stop.request_stop();
    }
  }

 private:
  struct Call {
    JsonDocument message;
    std::string id;
    std::stop_source stop = {};
  };

  void run_calls(const std::stop_token& end_of_input) {
    std::unique_lock lock(mutex_);
    while (has_calls_.wait(lock, end_of_input, [&] { return !calls_.empty(); })) {
      const Call call = calls_.front();
      lock.unlock();
      if (!call.stop.stop_requested()) {
        const auto response =
            dispatcher_.handle_message(call.message.root(), call.stop.get_token());
        if (response && !call.stop.stop_requested()) write_message_line(*response);
      }
      lock.lock();
      calls_.pop_front();
    }
  }

  Dispatcher& dispatcher_;
  std::mutex mutex_;
  std::condition_variable_any has_calls_;
  /// The first element may be running.
  std::deque<Call> calls_;
  std::jthread worker_;
};

JsonDocument parse_message(std::string_view line) {
  if (line.size() > kMaxMessageSize) {
    throw ProtocolError{ErrorCode::kInvalidRequest,
                        fmt::format("the message exceeds {} bytes", kMaxMessageSize)};
  }
  try {
    return {line, "request"};
  } catch (const FormatError& error) {
    throw ProtocolError{ErrorCode::kParseError, error.what()};
  }
}

}  // namespace

void serve_stdio(Tools& tools) {
  Dispatcher dispatcher(tools);
  CallQueue queue(tools, dispatcher);
  for (std::string line; read_message_line(line);) {
    if (line.size() <= kMaxMessageSize && trim_whitespace(line).empty()) continue;
    try {
      const JsonDocument message = parse_message(line);
      if (get_method(message.root()) == "notifications/cancelled")
        queue.cancel_call(serialize_id(message["params"], "requestId"));
      if (Dispatcher::is_blocking(message.root())) {
        queue.push_call(message);
      } else if (const auto response = dispatcher.handle_message(message.root(), {})) {
        write_message_line(*response);
      }
    } catch (const ProtocolError& error) {
      write_message_line(format_error_response("", error));
    }
  }
}

}  // namespace gnomon::mcp
