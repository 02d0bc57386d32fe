#pragma once

#include <sys/types.h>

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>

#include "documents/descriptor.h"
#include "documents/worker_protocol.h"

namespace gnomon::documents {

/// Returns the path of gnomon-extractor, relative to the binary that contains this library.
std::filesystem::path find_worker_executable();

struct WorkerRequest {
  int file_descriptor;
  DocumentFormat format;
  /// Empty for the format's default.
  std::string_view encoding = {};
  double limit_scale = 1;
};

/// A child process that parses one file at a time. The destructor kills and reaps it. Errors do not
/// name the file. Not thread-safe.
class WorkerProcess {
 public:
  /// Throws FileError if the process fails to start.
  WorkerProcess(const std::filesystem::path& executable, const std::stop_token& stop);

  /// Throws FormatError if the file is invalid, exceeds a limit or crashes the parser, FileError
  /// for a failure that may be temporary, and Cancelled.
  StructuredText extract_text(const WorkerRequest& request, const std::stop_token& stop);
  bool is_reusable() { return is_idle_ && child_.is_running(); }

 private:
  /// Never depends on an exit status, since the host program may ignore SIGCHLD or reap children.
  class Child {
   public:
    Child() = default;
    Child(const Child&) = delete;
    ~Child();
    void spawn(const std::filesystem::path& executable, int socket);
    bool is_running();

   private:
    pid_t pid_ = 0;
  };

  void send_request(const WorkerRequest& request);
  /// Returns fewer than `size` bytes only if the process has ended.
  std::string receive_bytes(size_t size, const std::stop_token& stop);

  Descriptor socket_;
  Child child_;
  bool is_idle_ = true;
  /// The wall-clock timeout of `receive_bytes`.
  double timeout_seconds_;
};

/// Runs `request` on an idle worker of this process's pool, or on a new one. Thread-safe, and
/// usable after a fork.
StructuredText extract_in_worker(const WorkerRequest& request, const std::stop_token& stop);

}  // namespace gnomon::documents
