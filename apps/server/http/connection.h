#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <chrono>
#include <list>
#include <memory>
#include <stop_token>

#include "server/http/request_parser.h"
#include "server/request_executor.h"

namespace gnomon::server {

class Connection;

/// The state that all connections share. Only the I/O thread uses it.
struct ConnectionContext {
  const Settings& settings;
  RequestExecutor& executor;
  /// Shared with the worker threads, which may still be inside `post` when the loop ends.
  std::shared_ptr<boost::asio::io_context> io = std::make_shared<boost::asio::io_context>(1);
  /// Ordered by the time of the last progress, oldest first.
  std::list<std::shared_ptr<Connection>> connections = {};
  /// Connections that wait for `buffered_bytes` to fall, in FIFO order.
  std::list<Connection*> paused_connections = {};
  /// The size of the requests, and of the responses without a reservation, beyond the amount that
  /// each connection may always buffer.
  size_t buffered_bytes = 0;
  bool is_shutting_down = false;
  std::array<char, size_t{64} << 10> read_buffer = {};
};

/// The state machine of one HTTP/1.x connection. It handles one request at a time, and owns no
/// buffer while it is idle.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Clock = std::chrono::steady_clock;
  using Socket = boost::asio::ip::tcp::socket;

  Connection(ConnectionContext& context, Socket socket)
      : context_(context), socket_(std::move(socket)) {}

  /// Adds this connection to the context, and reads its first request.
  void start();
  /// Ends a phase that has exceeded its timeout. While `is_memory_exhausted`, the timeout of a
  /// connection that holds memory is shorter.
  void enforce_timeout(Clock::time_point now, bool is_memory_exhausted);
  /// Continues reading if the connection is paused and its request now fits the buffer limit.
  void resume_reading();
  /// Whether a handler is running, so that the connection waits for the server, not the client.
  bool is_handling() const { return state_ == State::kHandling; }
  void cancel_request() { stop_source_.request_stop(); }
  /// Also cancels the request. The connection leaves the context once no handler is running.
  void close();

 private:
  enum class State {
    kReading,
    kPaused,
    kHandling,
    kWriting,
    /// The last response is sent. Input is discarded until the client closes, because closing a
    /// socket with unread input resets the connection, which can destroy the response.
    kLingering,
    kClosed,
  };

  void set_state(State state);
  void record_progress();
  void record_transfer(size_t byte_count);
  void update_buffered_bytes();
  void set_buffered_bytes(size_t byte_count);
  /// Returns how many bytes may be read now. 0 means that the connection must pause.
  size_t get_read_limit() const;

  void wait_for_input();
  void read_input();
  void handle_end_of_input();
  void parse_input();
  void send_continue();
  void start_request();
  void reject_request(const HttpError& error);

  void send_response(HttpResponse response, MemoryBudget::Reservation reservation = nullptr);
  void write_output();
  /// Replaces the output, which has been sent, with the next chunk of the body.
  void load_next_chunk();
  void finish_response();
  void report_transfer_end(bool is_complete);

  ConnectionContext& context_;
  Socket socket_;
  State state_ = State::kReading;
  std::list<std::shared_ptr<Connection>>::iterator position_;
  std::list<Connection*>::iterator paused_position_;
  Clock::time_point progress_time_;
  size_t bytes_since_progress_ = 0;
  size_t buffered_bytes_ = 0;
  bool is_waiting_for_input_ = false;
  /// Whether a call of `parse_input` is posted. It precedes the next read.
  bool has_pipelined_input_ = false;

  /// Received but not yet parsed.
  std::string input_;
  /// Null between requests.
  std::unique_ptr<RequestParser> parser_;
  /// The size of the body that was moved to the handler.
  size_t handled_body_bytes_ = 0;
  std::stop_source stop_source_{std::nostopstate};

  std::string response_header_;
  service::ResponseBody response_body_;
  decltype(HttpResponse::on_transfer_end) on_transfer_end_;
  size_t sent_bytes_ = 0;
  MemoryBudget::Reservation response_reservation_;
  bool keeps_alive_ = true;
};

}  // namespace gnomon::server
