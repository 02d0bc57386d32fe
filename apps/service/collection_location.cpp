#include "service/collection_location.h"

#include "gnomon/collection.h"
#include "support/errors.h"
#include "support/paths.h"

namespace gnomon::service {

namespace fs = std::filesystem;

CollectionLocation locate_collection(const fs::path& argument) {
  std::error_code ignored_error;
  if (!argument.empty() && !fs::is_directory(argument, ignored_error)) return {argument};
  const fs::path directory = argument.empty() ? fs::current_path() : fs::canonical(argument);
  const auto path = find_project_collection(directory);
  if (!path) {
    throw_error<InvalidArgument>(
        "no index (.gnomon) in {} or a parent directory; run `gnomon index .` in the directory to "
        "search, or specify a collection",
        directory.native());
  }
  return {*path, path->parent_path().parent_path()};
}

CollectionLocation locate_whole_collection(const fs::path& argument) {
  CollectionLocation location = locate_collection(argument);
  if (!argument.empty() && location.project_directory &&
      !fs::equivalent(argument, *location.project_directory) &&
      !fs::equivalent(argument, location.path.parent_path())) {
    throw_error<InvalidArgument>(
        "{} is only a part of the project {}; specify the project's directory, or index the part "
        "as a collection of its own",
        argument.native(), location.project_directory->native());
  }
  return location;
}

PathFormatter::PathFormatter(const CollectionLocation& location)
    : current_directory_(fs::current_path()), base_directory_(current_directory_) {
  if (location.project_directory && is_within(current_directory_, *location.project_directory))
    base_directory_ = *location.project_directory;
}

std::string PathFormatter::format_path(const std::string& path) const {
  if (base_directory_.empty() || !is_within(path, base_directory_)) return path;
  const std::string relative_path = fs::path(path).lexically_relative(current_directory_);
  // Another program would parse a leading hyphen as an option.
  return relative_path.starts_with('-') ? "./" + relative_path : relative_path;
}

}  // namespace gnomon::service
