#pragma once

#include <filesystem>
#include <optional>

namespace gnomon::documents {

/// Canonical paths of a repository's metadata, as gitrepository-layout(5) describes them.
struct GitDirectories {
  /// Holds HEAD, index and config.worktree.
  std::filesystem::path git_directory;
  /// Holds config and info/exclude. Differs from `git_directory` in a linked worktree.
  std::filesystem::path common_directory;
};

/// Resolves `work_tree`/.git, a directory or a "gitdir:" file. Returns nullopt if it is absent or
/// does not lead to a repository. Throws FileError if that cannot be determined.
std::optional<GitDirectories> find_git_directories(const std::filesystem::path& work_tree);

}  // namespace gnomon::documents
