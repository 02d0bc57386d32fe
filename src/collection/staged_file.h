#pragma once

#include <filesystem>

#include "collection/temporary_directory.h"

namespace gnomon::collection {

/// An output file that is written in a temporary directory, and appears at its target path only
/// when it is complete.
class StagedFile {
 public:
  enum class Mode { kCreate, kReplace };

  /// Rejects a `target` that belongs to a collection, and under `kCreate` one that exists.
  StagedFile(const std::filesystem::path& target, Mode mode);

  /// Atomically and durably moves the file from `staging_path()` to `target_path()`.
  void commit() const;

  std::filesystem::path staging_path() const { return directory_.path() / "output"; }
  const std::filesystem::path& target_path() const { return target_path_; }

 private:
  Mode mode_;
  std::filesystem::path target_path_;
  TemporaryDirectory directory_;
};

}  // namespace gnomon::collection
