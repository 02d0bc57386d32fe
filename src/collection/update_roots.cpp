#include "collection/update_roots.h"

#include <algorithm>

#include "collection/project_directory.h"
#include "core/errors.h"
#include "core/files.h"

namespace gnomon::collection {

namespace fs = std::filesystem;

UpdateRoots::UpdateRoots(const fs::path& database_path, const SourceTable& sources,
                         UpdatePaths paths, bool allow_empty)
    : is_remembered(!paths),
      project_directory(find_project_directory(database_path)),
      database_path_(database_path),
      allow_empty_(allow_empty) {
  if (paths) {
    for (const fs::path& path : *paths) add_argument(sources, path);
  } else {
    for (const auto& [path, source] : sources.get_sources()) add_source(path, source);
  }
  all.insert(existing.begin(), existing.end());
  all.insert(missing.begin(), missing.end());
  all.insert(unconfirmed.begin(), unconfirmed.end());
}

void UpdateRoots::add_argument(const SourceTable& sources, const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found && !path.empty() &&
      sources.find_source(resolve_path(path)) != nullptr)
    return missing.push_back(resolve_path(path));
  if (!fs::exists(status)) throw_file_error("read", path, error);
  if (!fs::is_regular_file(status) && !fs::is_directory(status))
    throw_error<InvalidArgument>("{} is neither a file nor a directory", path.native());
  existing.push_back(resolve_path(path));
  if (project_directory && !is_in_project(existing.back(), *project_directory)) {
    throw_error<InvalidArgument>(
        "{} is outside the project {}, or inside its .gnomon; index it into another collection",
        path.native(), project_directory->native());
  }
}

void UpdateRoots::add_source(const fs::path& path, const Source& source) {
  std::error_code error;
  const auto is_usable = [&] {
    if (project_directory && !is_in_project(path, *project_directory)) return false;
    const fs::file_type type = fs::status(path, error).type();
    // The traversal reports a status that cannot be read.
    if (type == fs::file_type::none) return true;
    if (type == fs::file_type::regular) return !is_file_missing(path);
    return type == fs::file_type::directory && fs::canonical(path, error) == path;
  };
  if (!is_usable()) {
    missing.push_back(path);
  } else if (is_source_confirmed(database_path_, path, source)) {
    existing.push_back(path);
  } else {
    unconfirmed.insert(path);
  }
}

bool UpdateRoots::is_nested_source(const fs::path& root) const {
  return is_remembered && find_outermost(all, root.native()) != root.native();
}

void UpdateRoots::check_missing_roots(const SourceTable& sources, const StoredFiles& stored_files,
                                      std::vector<ListingError>& errors) {
  for (const std::string& path : unconfirmed) {
    errors.push_back({path, std::make_exception_ptr(FileError(
                                path + " is hidden, and was indexed in another copy of the "
                                       "project; index it explicitly to update it here",
                                std::make_error_code(std::errc::permission_denied)))});
  }
  std::erase_if(missing, [&](const fs::path& root) {
    const bool is_file_source = stored_files.contains(root);
    const size_t file_count = std::ranges::distance(get_subtree(stored_files, root));
    const bool is_deleted = project_directory || allow_empty_ || is_nested_source(root) ||
                            (is_file_source ? directory_exists(root.parent_path()) : !file_count);
    if (is_deleted && !sources.find_unmounted_ancestor(root)) return false;
    reject_root(root, "missing", file_count + is_file_source, sources, errors);
    return true;
  });
}

void UpdateRoots::check_empty_roots(const SourceTable& sources, const StoredFiles& stored_files,
                                    const documents::Listing& listing,
                                    const PathSet& nonempty_roots,
                                    std::vector<ListingError>& errors) const {
  if (allow_empty_) return;
  for (const fs::path& root : existing) {
    const auto files = get_subtree(stored_files, root);
    const bool is_unmounted = sources.find_unmounted_ancestor(root).has_value();
    if (files.empty() || nonempty_roots.contains(root.native()) ||
        is_within(database_path_, root) || is_nested_source(root) ||
        (project_directory && !is_unmounted) ||
        !std::ranges::all_of(files, [](const auto& entry) { return is_file_missing(entry.first); }))
      continue;
    const bool has_files = std::ranges::any_of(
        listing.files, [&](const auto& file) { return is_within(file.path, root); });
    if (!has_files || is_unmounted)
      reject_root(root, "empty", std::ranges::distance(files), sources, errors);
  }
}

void UpdateRoots::reject_root(const fs::path& root, std::string_view state, size_t file_count,
                              const SourceTable& sources, std::vector<ListingError>& errors) const {
  const auto mount_point = sources.find_unmounted_ancestor(root);
  const std::exception_ptr error = std::make_exception_ptr(FileError(
      fmt::format("{} is {}, but the collection has {} file{} from {}; nothing was removed. Mount "
                  "the disk, or remove them with --allow-empty (allow_empty in a program)",
                  mount_point.value_or(root).native(), mount_point ? "not mounted" : state,
                  file_count, file_count == 1 ? "" : "s", mount_point ? root.native() : "it"),
      std::make_error_code(std::errc::no_such_file_or_directory)));
  if (!is_remembered) std::rethrow_exception(error);
  errors.push_back({root, error});
}

}  // namespace gnomon::collection
