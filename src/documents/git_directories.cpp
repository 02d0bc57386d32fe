#include "documents/git_directories.h"

#include "core/errors.h"
#include "documents/ascii.h"
#include "documents/git_files.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;

fs::file_type get_file_type(const fs::path& path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (error && type != fs::file_type::not_found) throw_file_error("read", path, error);
  return type;
}

/// Resolves a one-line file that holds `prefix` and a path relative to the file's directory.
std::optional<fs::path> read_path_file(const fs::path& path, std::string_view prefix) {
  const std::string content = read_git_file(path).value_or("");
  std::string_view text = content;
  if (text.empty() || !consume_prefix(text, prefix)) return std::nullopt;
  return path.parent_path() / consume_line(text);
}

fs::path get_canonical_path(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::canonical(path, error);
  if (error) throw_file_error("read", path, error);
  return result;
}

}  // namespace

std::optional<GitDirectories> find_git_directories(const fs::path& work_tree) {
  std::optional<fs::path> directory = work_tree / ".git";
  const fs::file_type type = get_file_type(*directory);
  if (type == fs::file_type::not_found) return std::nullopt;
  if (type == fs::file_type::regular) directory = read_path_file(*directory, "gitdir: ");
  if (!directory) return std::nullopt;
  const fs::path common = read_path_file(*directory / "commondir", "").value_or(*directory);
  if (get_file_type(common / "objects") != fs::file_type::directory) return std::nullopt;
  return GitDirectories{get_canonical_path(*directory), get_canonical_path(common)};
}

}  // namespace gnomon::documents
