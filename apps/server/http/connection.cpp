#include "server/http/connection.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/asio/post.hpp>
#include <utility>

#include "server/http/response_header.h"

namespace gnomon::server {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

/// A timeout restarts at each state change, and after this many bytes are transferred.
constexpr size_t kProgressBytes = size_t{64} << 10;
/// Replaces the client timeout while others wait for a connection's memory, and during shutdown.
constexpr std::chrono::seconds kContendedTimeout{2};
constexpr std::chrono::seconds kPauseTimeout{300};

/// A connection may always buffer this much, so a short request never pauses.
constexpr size_t kUnlimitedBufferBytes = size_t{2} << 10;
constexpr size_t kMaxSmallBodyBytes = size_t{64} << 10;
/// The limit on ConnectionContext::buffered_bytes for reading a large body. Small requests may
/// exceed it by kBufferHeadroomBytes, and responses by twice that.
size_t get_buffer_limit(const Settings& settings) {
  return std::max(size_t{48} << 20, 2 * settings.max_body_bytes);
}
constexpr size_t kBufferHeadroomBytes = size_t{16} << 20;

void free_string(std::string& text) { std::string().swap(text); }

}  // namespace

void Connection::start() {
  position_ = context_.connections.insert(context_.connections.end(), shared_from_this());
  record_progress();
  error_code error;
  if (socket_.non_blocking(true, error)) return close();
  // Detects a reset in the states that do not read.
  socket_.async_wait(Socket::wait_error, [self = shared_from_this()](error_code) {
    if (self->state_ != State::kLingering) self->close();
  });
  read_input();
}

void Connection::close() {
  if (state_ == State::kClosed) return;
  error_code error;
  std::ignore = socket_.close(error);
  cancel_request();
  if (is_handling()) return;
  set_state(State::kClosed);
  report_transfer_end(false);
  set_buffered_bytes(0);
  response_reservation_.reset();
  context_.connections.erase(position_);
}

void Connection::enforce_timeout(Clock::time_point now, bool is_memory_exhausted) {
  if (state_ == State::kHandling || state_ == State::kClosed) return;
  const bool has_request = state_ != State::kLingering && parser_ && parser_->got_some();
  if (context_.is_shutting_down && !has_request) return close();
  const bool holds_memory = buffered_bytes_ > kUnlimitedBufferBytes || response_reservation_;
  std::chrono::seconds timeout(context_.settings.client_timeout_seconds);
  if (context_.is_shutting_down || (is_memory_exhausted && holds_memory))
    timeout = std::min(timeout, kContendedTimeout);
  if (state_ == State::kPaused) timeout = kPauseTimeout;
  if (now - progress_time_ < timeout) return;
  if (!has_request || state_ == State::kWriting) return close();
  if (state_ == State::kPaused) {
    return reject_request(
        {429, fmt::format("no memory was free for the request within {} s", timeout.count())});
  }
  reject_request({408, fmt::format("the request is incomplete, and fewer than {} bytes arrived in "
                                   "{} s",
                                   kProgressBytes, timeout.count())});
}

void Connection::set_state(State state) {
  if (state_ == State::kPaused) context_.paused_connections.erase(paused_position_);
  state_ = state;
  if (state_ == State::kPaused)
    paused_position_ = context_.paused_connections.insert(context_.paused_connections.end(), this);
  record_progress();
}

void Connection::record_progress() {
  progress_time_ = Clock::now();
  bytes_since_progress_ = 0;
  context_.connections.splice(context_.connections.end(), context_.connections, position_);
}

void Connection::record_transfer(size_t byte_count) {
  bytes_since_progress_ += byte_count;
  if (bytes_since_progress_ >= kProgressBytes) record_progress();
}

void Connection::update_buffered_bytes() {
  if (input_.capacity() > 2 * input_.size()) input_.shrink_to_fit();
  set_buffered_bytes(input_.size() + (parser_ ? parser_->count_stored_bytes() : 0) +
                     handled_body_bytes_ +
                     (response_reservation_ ? 0 : response_body_.text.size()));
}

void Connection::set_buffered_bytes(size_t byte_count) {
  context_.buffered_bytes += std::max(byte_count, kUnlimitedBufferBytes) -
                             std::max(buffered_bytes_, kUnlimitedBufferBytes);
  buffered_bytes_ = byte_count;
}

size_t Connection::get_read_limit() const {
  // A connection reads only if the rest of its request also fits. The last one to read can
  // therefore always complete, and a declared length reserves nothing.
  size_t remaining_bytes = kMaxSmallBodyBytes;
  size_t limit = get_buffer_limit(context_.settings) + kBufferHeadroomBytes;
  if (parser_ && parser_->is_header_done()) {
    const size_t received_bytes = parser_->request.body.size();
    if (parser_->content_length().value_or(received_bytes) > kMaxSmallBodyBytes) {
      remaining_bytes =
          parser_->content_length().value_or(context_.settings.max_body_bytes) - received_bytes;
      limit -= kBufferHeadroomBytes;
    }
  }
  if (context_.buffered_bytes + remaining_bytes <= limit) return context_.read_buffer.size();
  return kUnlimitedBufferBytes - std::min(buffered_bytes_, kUnlimitedBufferBytes);
}

void Connection::resume_reading() {
  if (state_ != State::kPaused || get_read_limit() == 0) return;
  set_state(State::kReading);
  read_input();
}

void Connection::wait_for_input() {
  if (std::exchange(is_waiting_for_input_, true)) return;
  socket_.async_wait(Socket::wait_read, [self = shared_from_this()](error_code error) {
    self->is_waiting_for_input_ = false;
    if (error) return self->close();
    self->read_input();
  });
}

void Connection::read_input() {
  if (state_ != State::kReading && state_ != State::kHandling && state_ != State::kLingering)
    return;
  if (has_pipelined_input_) return;
  // While a handler runs, the next request stays in the socket, and only a disconnect matters.
  const size_t limit = state_ == State::kHandling    ? 1
                       : state_ == State::kLingering ? context_.read_buffer.size()
                                                     : get_read_limit();
  if (limit == 0) return set_state(State::kPaused);
  error_code error;
  const size_t size = socket_.receive(asio::buffer(context_.read_buffer, limit),
                                      is_handling() ? Socket::message_peek : 0, error);
  if (error == asio::error::would_block) return wait_for_input();
  if (error == asio::error::eof) return handle_end_of_input();
  if (error) return close();
  if (state_ == State::kHandling) return;
  if (state_ == State::kLingering) return wait_for_input();
  record_transfer(size);
  input_.append(context_.read_buffer.data(), size);
  parse_input();
}

void Connection::handle_end_of_input() {
  if (!is_handling()) return close();
  if (sent_bytes_ > 0) return;
  // The client has either gone, or shut down only its sending side. Sending the first bytes of the
  // response distinguishes the two, since a closed socket answers with a reset.
  error_code error;
  sent_bytes_ = socket_.send(asio::buffer(kStatusLinePrefix), 0, error);
  if (error && error != asio::error::would_block) close();
}

void Connection::parse_input() try {
  if (state_ != State::kReading) return;
  if (!parser_) parser_ = std::make_unique<RequestParser>(context_.settings.max_body_bytes);
  if (!parser_->is_header_done()) {
    const bool was_idle = !parser_->got_some();
    input_.erase(0, parser_->parse(input_));
    if (was_idle && parser_->got_some()) record_progress();
    if (parser_->is_header_done()) {
      if (auto response =
              context_.executor.handle_header(parser_->request, parser_->access_headers))
        return send_response(std::move(*response));
      if (!context_.executor.needs_body(parser_->request)) {
        start_request();
        update_buffered_bytes();
        return wait_for_input();
      }
      parser_->validate_body_headers();
      if (parser_->expects_continue() && !parser_->is_done()) send_continue();
      if (state_ == State::kClosed) return;
    }
  }
  if (parser_->is_header_done() && !parser_->is_done()) input_.erase(0, parser_->parse(input_));
  if (parser_->is_done()) start_request();
  update_buffered_bytes();
  wait_for_input();
} catch (const HttpError& error) {
  reject_request(error);
}

void Connection::send_continue() {
  constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";
  error_code error;
  // The send buffer is full only if the client has not read an earlier response. A client must not
  // wait indefinitely for this one (RFC 9110, section 10.1.1), so it can be omitted.
  const size_t size = socket_.send(asio::buffer(kContinue), 0, error);
  if (size != 0 && size != kContinue.size()) close();
}

void Connection::start_request() {
  std::string body = std::move(parser_->request.body);
  HttpRequest request = parser_->request;
  handled_body_bytes_ = body.size();
  request.body = std::move(body);
  stop_source_ = {};
  request.stop = stop_source_.get_token();
  // The context owns this connection until the posted function has run.
  context_.executor.start_request(
      std::move(request),
      [this, io = context_.io](HttpResponse response, MemoryBudget::Reservation reservation) {
        asio::post(*io, [this, response = std::move(response),
                         reservation = std::move(reservation)]() mutable {
          const auto self = shared_from_this();
          send_response(std::move(response), std::move(reservation));
        });
      });
  set_state(State::kHandling);
}

void Connection::reject_request(const HttpError& error) {
  // After any other error, the start of the next request is unknown.
  keeps_alive_ = error.status == 429;
  free_string(parser_->request.body);
  send_response(
      context_.executor.reject_request(parser_->request.method, parser_->request.path, error));
}

void Connection::send_response(HttpResponse response, MemoryBudget::Reservation reservation) {
  set_state(State::kWriting);
  on_transfer_end_ = std::move(response.on_transfer_end);
  if (!socket_.is_open()) return close();
  keeps_alive_ =
      keeps_alive_ && parser_->is_done() && parser_->keep_alive() && !context_.is_shutting_down;
  response_header_ = format_response_header(response, keeps_alive_);
  if (!parser_->is_head) response_body_ = std::move(response.body);
  response_reservation_ = std::move(reservation);
  handled_body_bytes_ = 0;
  update_buffered_bytes();
  write_output();
}

void Connection::write_output() {
  if (state_ != State::kWriting) return;
  const size_t sent_header_bytes = std::min(sent_bytes_, response_header_.size());
  const std::array<asio::const_buffer, 2> buffers = {
      asio::buffer(response_header_) + sent_header_bytes,
      asio::buffer(response_body_.text) + (sent_bytes_ - sent_header_bytes)};
  error_code error;
  const size_t size = socket_.send(buffers, 0, error);
  if (error && error != asio::error::would_block) return close();
  sent_bytes_ += size;
  record_transfer(size);
  if (sent_bytes_ == response_header_.size() + response_body_.text.size()) {
    if (response_body_.remaining_size == 0) return finish_response();
    load_next_chunk();
  }
  // A response without a reservation cannot wait for memory, so one that stalls is dropped.
  if (!response_reservation_ &&
      context_.buffered_bytes > get_buffer_limit(context_.settings) + 2 * kBufferHeadroomBytes)
    return close();
  socket_.async_wait(Socket::wait_write,
                     [self = shared_from_this()](error_code) { self->write_output(); });
}

void Connection::load_next_chunk() {
  response_header_.clear();
  response_body_.text = response_body_.format_next_chunk();
  response_body_.remaining_size -= response_body_.text.size();
  sent_bytes_ = 0;
}

void Connection::report_transfer_end(bool is_complete) {
  if (on_transfer_end_) std::exchange(on_transfer_end_, nullptr)(is_complete);
}

void Connection::finish_response() {
  report_transfer_end(true);
  free_string(response_header_);
  free_string(response_body_.text);
  response_body_ = {};
  response_reservation_.reset();
  sent_bytes_ = 0;
  parser_.reset();
  set_state(keeps_alive_ ? State::kReading : State::kLingering);
  if (!keeps_alive_) {
    free_string(input_);
    error_code error;
    if (socket_.shutdown(Socket::shutdown_send, error)) return close();
  }
  update_buffered_bytes();
  if (input_.empty()) return wait_for_input();
  // Posting lets other connections run between pipelined requests.
  has_pipelined_input_ = true;
  asio::post(*context_.io, [self = shared_from_this()] {
    self->has_pipelined_input_ = false;
    self->parse_input();
  });
}

}  // namespace gnomon::server
