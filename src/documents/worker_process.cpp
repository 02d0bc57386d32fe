#include "documents/worker_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "core/cancellation.h"
#include "formats/text.h"

namespace gnomon::documents {
namespace {

/// The worker limits its own CPU time. This wall-clock timeout only ends a blocked worker, and is
/// about 60 times that limit.
constexpr double kWorkerTimeoutSeconds = 300;
constexpr double kWorkerTimeoutSecondsPerByte = 120.0 / (1 << 20);
constexpr int kWorkerPollMilliseconds = 50;
constexpr size_t kMaxWorkerMessageSize = 1000;

[[noreturn]] void throw_worker_error(const std::string& message, int error_number) {
  throw FileError(message, {error_number, std::generic_category()});
}

/// A host that has closed its standard streams would otherwise write to the socket.
Descriptor move_above_standard_streams(Descriptor descriptor) {
  if (descriptor.get() > STDERR_FILENO) return descriptor;
  return Descriptor(fcntl(descriptor.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
}

std::string sanitize_worker_message(std::string_view message) {
  return escape_for_terminal(
      message.substr(0, std::min(message.find('\n'), kMaxWorkerMessageSize)));
}

}  // namespace

void WorkerProcess::Child::spawn(const std::filesystem::path& executable, int socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // Until the worker redirects it, standard error carries the dynamic loader's errors.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_adddup2(&actions, socket, stream);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  // In its own process group, the worker does not receive the terminal's SIGINT.
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);

  char* const arguments[] = {const_cast<char*>(executable.c_str()), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &actions, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw_file_error("start", executable, {error, std::generic_category()});
  pid_ = pid;
}

bool WorkerProcess::Child::is_running() {
  // A reaped process's id can be reused, so it must not be signaled.
  if (pid_ != 0 && waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
  return pid_ != 0;
}

WorkerProcess::Child::~Child() {
  if (!is_running() || kill(pid_, SIGKILL) != 0) return;
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
}

WorkerProcess::WorkerProcess(const std::filesystem::path& executable, const std::stop_token& stop)
    : socket_(-1), timeout_seconds_(kWorkerTimeoutSeconds) {
  {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
      throw_file_error("start", executable);
    socket_ = move_above_standard_streams(Descriptor(sockets[0]));
    const Descriptor worker_socket = move_above_standard_streams(Descriptor(sockets[1]));
    if (!socket_.is_open() || !worker_socket.is_open()) throw_file_error("start", executable);
    child_.spawn(executable, worker_socket.get());
  }
  std::string greeting;
  while (!greeting.ends_with('\n') && greeting.size() < kMaxWorkerMessageSize) {
    const std::string byte = receive_bytes(1, stop);
    if (byte.empty()) break;
    greeting += byte;
    // The dynamic loader also prints warnings that are not fatal, as for a missing LD_PRELOAD.
    if (greeting.ends_with("ignored.\n")) greeting.clear();
  }
  if (greeting == get_worker_greeting()) return;
  throw_worker_error(fmt::format("cannot start {}: its output is {:?}; expected {:?}",
                                 executable.native(), sanitize_worker_message(greeting),
                                 sanitize_worker_message(get_worker_greeting())),
                     ENOEXEC);
}

void WorkerProcess::send_request(const WorkerRequest& request) {
  const RequestHeader header{request.limit_scale, request.format,
                             static_cast<uint32_t>(request.encoding.size())};
  if (!send_request_header(socket_.get(), header, request.file_descriptor) ||
      !send_bytes(socket_.get(), request.encoding))
    throw_file_error("send a request to", "gnomon-extractor");
}

std::string WorkerProcess::receive_bytes(size_t size, const std::stop_token& stop) {
  std::string bytes(size, '\0');
  size_t received_size = 0;
  // Counts expired polls rather than reading a clock, which advances while the host is suspended.
  double waited_seconds = 0;
  bool is_running = true;
  while (received_size < size) {
    check_cancellation(stop);
    const ssize_t chunk_size =
        recv(socket_.get(), bytes.data() + received_size, size - received_size, MSG_DONTWAIT);
    if (chunk_size > 0) {
      received_size += chunk_size;
      continue;
    }
    if (chunk_size == 0 || errno != EAGAIN || !is_running) break;
    pollfd event{socket_.get(), POLLIN, 0};
    if (poll(&event, 1, kWorkerPollMilliseconds) != 0) continue;
    // There is no end of file if a concurrent fork has inherited the worker's socket.
    is_running = child_.is_running();
    waited_seconds += kWorkerPollMilliseconds / 1000.0;
    if (waited_seconds > timeout_seconds_) {
      throw_worker_error(
          fmt::format("gnomon-extractor did not reply in {:.0f} s", timeout_seconds_), ETIMEDOUT);
    }
  }
  bytes.resize(received_size);
  return bytes;
}

StructuredText WorkerProcess::extract_text(const WorkerRequest& request,
                                           const std::stop_token& stop) {
  struct stat status{};
  fstat(request.file_descriptor, &status);
  timeout_seconds_ = std::max(request.limit_scale, 1.0) *
                     (kWorkerTimeoutSeconds + kWorkerTimeoutSecondsPerByte * status.st_size);
  const auto receive_exactly = [&](size_t size) {
    std::string bytes = receive_bytes(size, stop);
    // The worker reports its own crashes and limits, so another process has ended it.
    if (bytes.size() < size) throw_worker_error("gnomon-extractor was killed", EIO);
    return bytes;
  };

  is_idle_ = false;
  send_request(request);
  ReplyHeader header{};
  std::memcpy(&header, receive_exactly(sizeof header).data(), sizeof header);
  if (header.payload_size > kMaxPayloadSize) {
    throw_error<FormatError>("too large: {} bytes of text and blocks exceeds the limit of {}",
                             header.payload_size, kMaxPayloadSize);
  }
  const std::string payload = receive_exactly(header.payload_size);
  if (header.status == ReplyStatus::kOk) {
    StructuredText document = deserialize_text(payload);
    document.omissions = sanitize_worker_message(document.omissions);
    is_idle_ = header.is_reusable != 0;
    return document;
  }
  is_idle_ = header.is_reusable != 0;
  if (header.status == ReplyStatus::kReadError)
    throw_worker_error(sanitize_worker_message(payload), EIO);
  throw FormatError(sanitize_worker_message(payload));
}

}  // namespace gnomon::documents
