#include "collection/stored_paths.h"

#include "collection/project_directory.h"
#include "collection/schema.h"
#include "core/errors.h"
#include "core/files.h"

namespace gnomon::collection {

namespace fs = std::filesystem;

namespace {

std::string format_copy_location(const fs::path& location, const fs::path& base_directory) {
  return location.native() + '\n' + base_directory.native();
}

}  // namespace

void PathCodec::pin_base_directory(sqlite::Database& database, const fs::path& location,
                                   const fs::path& base_directory) {
  write_setting(database, "directory", base_directory.native());
  write_setting(database, "copy_location", format_copy_location(location, base_directory));
}

PathCodec::PathCodec(sqlite::Database& database) : base_directory_(database.path().parent_path()) {
  if (const auto project_directory = find_project_directory(database.path())) {
    base_directory_ = *project_directory;
    return;
  }
  const auto recorded_directory = read_setting(database, "directory");
  if (!recorded_directory || *recorded_directory == base_directory_) return;
  if (read_setting(database, "copy_location") ==
      format_copy_location(database.path().parent_path(), *recorded_directory)) {
    base_directory_ = *recorded_directory;
    return;
  }
  size_t sample_count = 0, current_count = 0, recorded_count = 0;
  for (auto rows = database.query(
           "SELECT path FROM files WHERE path > './' AND path < '.0' ORDER BY key LIMIT 64");
       rows.next(); ++sample_count) {
    current_count += is_file(base_directory_ / rows.get_bytes(0));
    recorded_count += is_file(fs::path(*recorded_directory) / rows.get_bytes(0));
  }
  if (sample_count > 0 && 4 * current_count <= recorded_count)
    base_directory_ = *recorded_directory;
}

std::string PathCodec::encode(const fs::path& path) const {
  if (base_directory_ == "/" || !is_within(path, base_directory_)) return path;
  return '.' + path.native().substr(base_directory_.native().size());
}

std::string PathCodec::decode_string(std::string_view stored_path) const {
  if (!stored_path.starts_with('.')) return std::string(stored_path);
  const std::string& base = base_directory_.native();
  std::string path;
  path.reserve(base.size() + stored_path.size());
  if (base.size() > 1) path = base;
  path += stored_path.substr(1);
  return path;
}

std::vector<ValueRange> PathCodec::get_subtree_ranges(const fs::path& path) const {
  std::vector<ValueRange> ranges;
  const auto add_subtree = [&](const std::string& root) {
    ranges.push_back({root, root + '\0'});
    ranges.push_back({root + '/', root + static_cast<char>('/' + 1)});
  };
  add_subtree(path == "/" ? "" : path.native());
  if (is_within(base_directory_, path)) {
    add_subtree(".");
  } else if (const std::string stored_path = encode(path); stored_path != path.native()) {
    add_subtree(stored_path);
  }
  return ranges;
}

fs::path resolve_path(const fs::path& path) {
  if (path.empty() || path.native().find('\0') != std::string::npos)
    throw_error<InvalidArgument>("path {:?} is empty or contains NUL", path.native());
  const fs::path absolute = fs::absolute(path);
  std::error_code error;
  // A symlink to a file is not resolved.
  const fs::path resolved =
      is_file(path) ? fs::weakly_canonical(absolute.parent_path(), error) / path.filename()
                    : fs::weakly_canonical(absolute, error);
  if (error) throw_file_error("read", path, error);
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

}  // namespace gnomon::collection
