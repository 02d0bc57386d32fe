#include "cli/index_target.h"

#include <algorithm>

#include "service/collection_location.h"
#include "support/errors.h"
#include "support/paths.h"

namespace gnomon::cli {
namespace {

namespace fs = std::filesystem;

/// Returns the canonical path of a directory, or of a file's parent.
fs::path get_canonical_directory(const fs::path& path) {
  std::error_code error;
  const bool is_directory = fs::is_directory(path, error);
  if (error) throw_file_error("read", path, error);
  return fs::canonical(is_directory ? path : fs::absolute(path).parent_path());
}

fs::path select_project_directory(std::span<const fs::path> paths) {
  std::vector<fs::path> directories;
  for (const fs::path& path : paths) directories.push_back(get_canonical_directory(path));
  fs::path common_directory = directories[0];
  for (const fs::path& directory : directories) {
    while (!is_within(directory, common_directory))
      common_directory = common_directory.parent_path();
  }
  if (find_project_collection(common_directory))
    return *service::locate_collection(common_directory).project_directory;
  if (paths.size() == 1 && fs::is_directory(paths[0])) return common_directory;
  if (is_within(common_directory, fs::current_path())) return fs::current_path();
  if (std::ranges::count(directories, common_directory) > 0) return common_directory;
  throw InvalidArgument(
      "the paths are not in one project; run the command in a directory that contains them all, or "
      "specify a collection with -o");
}

}  // namespace

IndexTarget prepare_index_target(const Arguments& arguments) {
  const std::vector<fs::path>& paths = arguments.paths;
  if (!arguments.output.empty()) return {arguments.output, paths};
  if (paths.size() == 1 && Collection::is_at(paths[0])) return {paths[0], {}};
  if (paths.empty()) {
    const service::CollectionLocation location = service::locate_collection({});
    return {location.path, {}, *location.project_directory};
  }
  const fs::path directory = select_project_directory(paths);
  return {create_project_directory(directory), paths, directory};
}

void remove_empty_target(const IndexTarget& target) {
  Collection::remove_if_empty(target.collection_path);
  std::error_code ignored_error;
  if (target.project_directory.empty() || fs::exists(target.collection_path, ignored_error)) return;
  const fs::path directory = target.collection_path.parent_path();
  fs::remove(directory / ".gitignore", ignored_error);
  fs::remove(directory, ignored_error);
}

}  // namespace gnomon::cli
