#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace gnomon::documents {

/// The maximum size in bytes of a pattern file or a configuration file.
inline constexpr size_t kMaxGitTextSize = size_t{16} << 20;

/// Reads one of git's files without blocking. Returns nullopt if it does not exist, and an empty
/// string for a character device such as /dev/null. Throws FileError if it cannot be read, and
/// FormatError if it is larger than `max_size`.
std::optional<std::string> read_git_file(const std::filesystem::path& path,
                                         size_t max_size = kMaxGitTextSize);

/// Reads the .gitignore of the open directory `directory`, whose path is `directory_path`. As in
/// git, a symlink or a directory of that name counts as absent.
std::optional<std::string> read_gitignore(int directory,
                                          const std::filesystem::path& directory_path);

}  // namespace gnomon::documents
