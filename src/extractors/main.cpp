// gnomon-extractor: parses untrusted documents for the library. See documents/worker_protocol.h.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "documents/descriptor.h"
#include "extractors/formats.h"
#include "extractors/resource_limits.h"
#include "formats/input_file.h"

namespace gnomon::extractors {
namespace {

using documents::ReplyStatus;

constexpr int kSocket = STDIN_FILENO;
constexpr size_t kMaxInputSize = size_t{1} << 30;
constexpr size_t kMaxTextSize = size_t{256} << 20;
/// A worker whose heap stays above this after a request is replaced, which returns that memory.
constexpr size_t kMaxReusableHeapSize = size_t{128} << 20;

const char* const kInitialBreak = static_cast<const char*>(sbrk(0));

/// Excludes large blocks, which are mapped separately and unmapped when they are freed.
size_t get_heap_size() {
  return std::max<ptrdiff_t>(static_cast<const char*>(sbrk(0)) - kInitialBreak, 0);
}

bool send_reply(ReplyStatus status, std::string_view payload, bool is_reusable) {
  const documents::ReplyHeader header{status, is_reusable, payload.size()};
  return documents::send_bytes(kSocket, documents::view_object_bytes(header)) &&
         documents::send_bytes(kSocket, payload);
}

/// Replies with a format error and exits. It does not allocate, so a signal handler can call it.
template <class... Args>
[[noreturn]] void exit_with_error(fmt::format_string<Args...> format, Args&&... args) {
  char message[256];
  const char* end =
      fmt::format_to_n(message, sizeof message, format, std::forward<Args>(args)...).out;
  send_reply(ReplyStatus::kFormatError, {message, end}, false);
  _exit(EXIT_FAILURE);
}

[[noreturn]] void exit_out_of_memory() {
  exit_with_error("out of memory: extraction exceeds the limit of {} MiB, which {} multiplies",
                  get_memory_limit_mib(), documents::kLimitScaleVariable);
}

void handle_fatal_signal(int signal_number) {
  if (signal_number == SIGPROF) {
    const size_t milliseconds = get_time_limit_milliseconds();
    exit_with_error(
        "timeout: extraction exceeds the limit of {}.{} s of CPU time, which {} multiplies",
        milliseconds / 1000, milliseconds % 1000 / 100, documents::kLimitScaleVariable);
  }
  // PDFium aborts when an allocation fails.
  if (errno == ENOMEM) exit_out_of_memory();
  exit_with_error("corrupt: the parser crashed with signal {}", signal_number);
}

/// The worker reports its own end, since the host may not receive its exit status.
void install_signal_handlers() {
  static char stack_memory[1 << 17];
  const stack_t stack{.ss_sp = stack_memory, .ss_flags = 0, .ss_size = sizeof stack_memory};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_handler = handle_fatal_signal;
  action.sa_flags = SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (const int signal_number : {SIGPROF, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP})
    sigaction(signal_number, &action, nullptr);
  std::set_new_handler(exit_out_of_memory);
}

/// Releases the host's descriptors that lack O_CLOEXEC, and its working directory.
bool detach_from_host() {
  constexpr long kCloseRangeSyscall = 436;  // Linux 5.9
  if (syscall(kCloseRangeSyscall, STDERR_FILENO + 1, ~0U, 0) != 0) {
    const long descriptor_limit = std::min(sysconf(_SC_OPEN_MAX), 1L << 20);
    for (int descriptor = STDERR_FILENO + 1; descriptor < descriptor_limit; ++descriptor)
      close(descriptor);
  }
  const documents::Descriptor null_device(AT_FDCWD, "/dev/null", O_WRONLY);
  return dup2(null_device.get(), STDOUT_FILENO) >= 0 &&
         dup2(null_device.get(), STDERR_FILENO) >= 0 && chdir("/") == 0;
}

/// Exits when the host has ended, even during a request. The socket stays open if the host has
/// forked, so the parent's id is checked too.
void start_host_monitor() {
  sigset_t all_signals;
  sigset_t previous_signals;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &previous_signals);
  std::thread([host_pid = getppid()] {
    pollfd event{kSocket, POLLRDHUP, 0};
    while (poll(&event, 1, 1000) <= 0 && getppid() == host_pid) continue;
    _exit(EXIT_SUCCESS);
  }).detach();
  pthread_sigmask(SIG_SETMASK, &previous_signals, nullptr);
}

struct Request {
  documents::RequestHeader header;
  documents::Descriptor file;
  std::optional<std::string> encoding;
};

std::optional<Request> receive_request() {
  documents::RequestHeader header{};
  const std::optional<int> descriptor = documents::receive_request_header(kSocket, header);
  if (!descriptor) return std::nullopt;
  Request request{header, documents::Descriptor(*descriptor), std::nullopt};
  if (header.encoding_size > 0) {
    std::string& encoding = request.encoding.emplace(header.encoding_size, '\0');
    if (recv(kSocket, encoding.data(), encoding.size(), MSG_WAITALL) != std::ssize(encoding))
      return std::nullopt;
  }
  return request;
}

/// Reads a file or pipe to its end, and decompresses it if it is gzipped.
Buffer<char> read_input(documents::Descriptor descriptor) {
  const auto check_size = [limit = scale_limit(kMaxInputSize)](size_t size) {
    if (size > limit)
      throw_error<FormatError>("too large: the content exceeds {}", describe_size_limit(limit));
  };
  const size_t file_size = descriptor.get_status("content").st_size;
  check_size(file_size);
  grant_time_for_input(file_size);
  InputFile file(descriptor.release(), "content");
  Buffer<char> bytes;
  for (size_t previous_size = 0; file.read_chunk(bytes); previous_size = bytes.size()) {
    check_size(bytes.size());
    report_progress(bytes.size() - previous_size);
  }
  if (file.read_size() > file_size) grant_time_for_input(file.read_size() - file_size);
  return bytes;
}

std::string extract_payload(Request request) {
  const Buffer<char> bytes = read_input(std::move(request.file));
  const documents::StructuredText document =
      extract_format(request.header.format, {bytes.data(), bytes.size()}, request.encoding);
  std::string payload = documents::serialize_text(document);
  if (const size_t limit = scale_limit(kMaxTextSize); payload.size() > limit)
    throw_error<FormatError>("too large: the text exceeds {}", describe_size_limit(limit));
  return payload;
}

bool serve_request(Request request) {
  start_limits(request.header.limit_scale);
  errno = 0;
  ReplyStatus status = ReplyStatus::kOk;
  std::string payload;
  try {
    payload = extract_payload(std::move(request));
  } catch (const FileError& error) {
    status = ReplyStatus::kReadError;
    payload = error.what();
  } catch (const std::bad_alloc&) {
    exit_out_of_memory();
  } catch (const std::exception& error) {
    // A C library reports a failed allocation as a parse error.
    if (errno == ENOMEM) exit_out_of_memory();
    status = ReplyStatus::kFormatError;
    payload = error.what();
  }
  stop_limits();
  return send_reply(status, payload, get_heap_size() <= kMaxReusableHeapSize);
}

}  // namespace
}  // namespace gnomon::extractors

int main() try {
  using namespace gnomon::extractors;
  struct stat input_status{};
  if (fstat(kSocket, &input_status) != 0 || !S_ISSOCK(input_status.st_mode)) {
    std::fputs("gnomon-extractor is started by gnomon; use `gnomon extract FILE`\n", stderr);
    return 2;
  }
  if (!detach_from_host()) return EXIT_FAILURE;
  start_host_monitor();
  install_signal_handlers();
  if (!gnomon::documents::send_bytes(kSocket, gnomon::documents::get_worker_greeting()))
    return EXIT_FAILURE;
  while (auto request = receive_request())
    if (!serve_request(std::move(*request))) break;
  _exit(EXIT_SUCCESS);
} catch (const std::exception&) {
  return EXIT_FAILURE;
}
