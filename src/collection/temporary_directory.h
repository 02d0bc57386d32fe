#pragma once

#include <sys/types.h>

#include <filesystem>

#include "documents/descriptor.h"

namespace gnomon::collection {

/// A new hidden directory with mode 0700. It is removed with this object, or by a cleanup process
/// if this process is killed.
class TemporaryDirectory {
 public:
  /// Creates it in $TMPDIR.
  TemporaryDirectory();
  explicit TemporaryDirectory(const std::filesystem::path& parent);
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  pid_t owner_pid_;
  /// The write end of a pipe. The cleanup process runs once every copy of it is closed.
  documents::Descriptor cleanup_pipe_;
};

}  // namespace gnomon::collection
