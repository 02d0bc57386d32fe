#include "collection/project_directory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collection/stored_paths.h"
#include "core/errors.h"
#include "core/files.h"
#include "documents/traversal.h"
#include "gnomon/collection.h"

namespace gnomon {
namespace {

using documents::kProjectDirectoryName;

constexpr std::string_view kProjectCollectionName = "collection.db";

std::filesystem::path resolve_project_directory(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::path canonical_path = std::filesystem::canonical(directory, error);
  if (error) throw_file_error("open", directory, error);
  return canonical_path;
}

[[noreturn]] void reject_untrusted_directory(const std::filesystem::path& path,
                                             std::string_view reason) {
  throw FileError(fmt::format("{} is not trusted: {}. Delete it, or specify a collection's path",
                              path.native(), reason),
                  std::make_error_code(std::errc::permission_denied));
}

/// Returns false if `path` does not exist. A symlink could redirect reads and writes to any file of
/// the user.
bool validate_project_directory(const std::filesystem::path& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) {
    if (errno != ENOENT && errno != ENOTDIR) throw_file_error("open", path);
    return false;
  }
  if (S_ISLNK(status.st_mode)) reject_untrusted_directory(path, "it is a symbolic link");
  if (!S_ISDIR(status.st_mode)) reject_untrusted_directory(path, "it is not a directory");
  if (status.st_uid != geteuid()) {
    reject_untrusted_directory(
        path, fmt::format("its owner is user {}; expected {}", status.st_uid, geteuid()));
  }
  std::error_code error, ignored;
  for (std::filesystem::directory_iterator entry(path, error), end; entry != end;
       entry.increment(error)) {
    using enum std::filesystem::file_type;
    const auto type = entry->symlink_status(ignored).type();
    if (type == regular || type == not_found) continue;
    reject_untrusted_directory(path, fmt::format("its entry {:?} is not a regular file",
                                                 entry->path().filename().native()));
  }
  if (error) throw_file_error("read", path, error);
  return true;
}

}  // namespace

std::filesystem::path create_project_directory(const std::filesystem::path& directory) {
  const std::filesystem::path path = resolve_project_directory(directory) / kProjectDirectoryName;
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_file_error("create", path);
  validate_project_directory(path);
  if (!is_file(path / ".gitignore")) {
    AtomicFile file(path / ".gitignore");
    file.append("*\n");
    file.commit();
  }
  return path / kProjectCollectionName;
}

std::optional<std::filesystem::path> find_project_collection(
    const std::filesystem::path& directory) {
  for (auto ancestor = resolve_project_directory(directory);; ancestor = ancestor.parent_path()) {
    const std::filesystem::path path = ancestor / kProjectDirectoryName;
    if (validate_project_directory(path) && is_file(path / kProjectCollectionName))
      return path / kProjectCollectionName;
    if (!ancestor.has_relative_path()) return std::nullopt;
  }
}

std::optional<std::filesystem::path> collection::find_project_directory(
    const std::filesystem::path& database_path) {
  const std::filesystem::path parent = database_path.parent_path();
  if (database_path.filename() != kProjectCollectionName ||
      parent.filename() != kProjectDirectoryName)
    return std::nullopt;
  return parent.parent_path();
}

bool collection::is_in_project(const std::filesystem::path& path,
                               const std::filesystem::path& project_directory) {
  if (!is_within(path.lexically_normal(), project_directory)) return false;
  std::error_code error;
  const std::filesystem::path resolved = std::filesystem::weakly_canonical(path, error);
  // A path that cannot be searched cannot be opened either.
  if (error) return error == std::errc::permission_denied;
  return is_within(resolved, project_directory) &&
         !is_within(resolved, project_directory / kProjectDirectoryName);
}

std::optional<std::string> collection::get_hidden_source_token(
    const std::filesystem::path& database_path, const std::filesystem::path& source) {
  const auto project_directory = find_project_directory(database_path);
  if (!project_directory) return std::nullopt;
  std::error_code ignored;
  const std::string resolved = std::filesystem::weakly_canonical(source, ignored);
  if (resolved.find("/.", project_directory->native().size() - 1) == resolved.npos)
    return std::nullopt;
  struct statx status{};
  statx(AT_FDCWD, database_path.parent_path().c_str(), 0, STATX_INO | STATX_BTIME, &status);
  return fmt::format("project {} {}.{}", status.stx_ino, status.stx_btime.tv_sec,
                     status.stx_btime.tv_nsec);
}

}  // namespace gnomon
