#pragma once

#include <filesystem>

#include "documents/git_directories.h"

namespace gnomon::documents {

/// The settings that affect which files git ignores.
struct GitConfig {
  /// core.excludesFile or its XDG default; empty if there is none. May be relative to the work
  /// tree.
  std::filesystem::path excludes_file;
  /// core.ignoreCase.
  bool ignore_case = false;
  /// The size in bytes of an object id, from extensions.objectFormat.
  size_t hash_size = 0;
};

/// Reads the system, global, repository, worktree and environment scopes, with their includes.
/// Throws FileError or FormatError.
GitConfig load_git_config(const GitDirectories& directories);

}  // namespace gnomon::documents
