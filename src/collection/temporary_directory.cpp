#include "collection/temporary_directory.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "core/errors.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

/// Removes the directory $0 at the end of standard input. It runs in the background, so that it is
/// not a child of this process.
constexpr const char* kCleanupScript =
    "trap '' HUP INT TERM; cd /; exec 3<&0 >/dev/null 2>&1; "
    "(while read -r line; do :; done <&3; command -p rm -rf -- \"$0\") &";

fs::path create_unique_directory(const fs::path& parent) {
  std::error_code error;
  std::string pattern = fs::canonical(parent, error) / ".gnomon-XXXXXX";
  if (error) throw_file_error("write to", parent, error);
  if (mkdtemp(pattern.data()) == nullptr) throw_file_error("write to", parent);
  return pattern;
}

/// Returns the write end of the process's standard input. A failure is not an error, since it
/// matters only if this process is killed.
documents::Descriptor spawn_cleanup_process(const fs::path& directory) {
  int pipe_ends[2] = {-1, -1};
  if (pipe2(pipe_ends, O_CLOEXEC) != 0) return documents::Descriptor(-1);
  const documents::Descriptor read_end(pipe_ends[0]);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, read_end.get(), STDIN_FILENO);
  // It must not keep the host's pipes and sockets open.
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc/self/fd", ignored)) {
    if (const int descriptor = std::stoi(entry.path().filename()); descriptor != STDIN_FILENO)
      posix_spawn_file_actions_addclose(&actions, descriptor);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  const char* const arguments[] = {"/bin/sh", "-c", kCleanupScript, directory.c_str(), nullptr};
  char* const environment[] = {nullptr};
  if (pid_t pid = 0; posix_spawn(&pid, arguments[0], &actions, &attributes,
                                 const_cast<char* const*>(arguments), environment) == 0) {
    while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
  }
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return documents::Descriptor(pipe_ends[1]);
}

fs::path get_system_temporary_path() {
  const char* const path = std::getenv("TMPDIR");
  return path != nullptr && *path != '\0' ? path : "/tmp";
}

}  // namespace

TemporaryDirectory::TemporaryDirectory() : TemporaryDirectory(get_system_temporary_path()) {}

TemporaryDirectory::TemporaryDirectory(const fs::path& parent)
    : path_(create_unique_directory(parent)),
      owner_pid_(getpid()),
      cleanup_pipe_(spawn_cleanup_process(path_)) {}

TemporaryDirectory::~TemporaryDirectory() {
  if (std::error_code ignored; getpid() == owner_pid_) fs::remove_all(path_, ignored);
}

}  // namespace gnomon::collection
