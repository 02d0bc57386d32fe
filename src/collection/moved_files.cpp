#include "collection/moved_files.h"

#include <algorithm>

#include "core/bytes.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCheckedKeySetting = "checked_file_key";

/// Also true if the path was replaced by a symlink to the new location.
bool is_missing_or_symlinked(const fs::path& path) {
  std::error_code error;
  const fs::path canonical_path = fs::canonical(path, error);
  return error ? error == std::errc::no_such_file_or_directory : canonical_path != path;
}

/// For each outermost missing path, counts the files below it that have the content of a new file.
std::map<fs::path, size_t> count_matching_files(Connection& connection,
                                                const SourceTable& sources) {
  sqlite::Database& database = connection.database();
  std::map<fs::path, size_t> counts;
  const int64_t checked_key =
      database.run("SELECT value FROM settings WHERE key = ?", {kCheckedKeySetting}).value_or(0);
  if (!database.run("SELECT 1 FROM files WHERE key > ?", {checked_key})) return counts;
  for (auto rows = database.query("SELECT path FROM files WHERE key <= ?1 AND content_hash IN "
                                  "(SELECT content_hash FROM files WHERE key > ?1)",
                                  {checked_key});
       rows.next();) {
    fs::path path = connection.get_path_codec().decode(rows.get_bytes(0));
    if (!is_missing_or_symlinked(path) || sources.find_unmounted_ancestor(path)) continue;
    while (is_missing_or_symlinked(path.parent_path())) path = path.parent_path();
    ++counts[path];
  }
  return counts;
}

}  // namespace

std::optional<int64_t> extend_content_hash(std::optional<int64_t> hash, std::string_view text) {
  return text.empty() ? hash : static_cast<int64_t>(hash_bytes(text) + hash.value_or(0));
}

MovedFiles find_moved_files(Connection& connection, const SourceTable& sources,
                            std::span<const fs::path> roots) {
  MovedFiles moved;
  const auto add_if_moved = [&](const fs::path& old_path, size_t matching_count) {
    const auto contains_path = [&](const fs::path& root) { return is_within(old_path, root); };
    if (std::ranges::any_of(roots, contains_path)) return;
    StoredFiles files;
    read_stored_files(connection, old_path, files);
    if (matching_count <= files.size() / 2) return;
    moved.old_paths.push_back(old_path);
    for (const auto& [path, file] : files) {
      if (is_file_missing(path) && !sources.find_unmounted_ancestor(path))
        moved.file_keys.push_back(file.key);
    }
  };
  for (const fs::path& old_path : sources.find_renamed_sources(roots))
    add_if_moved(old_path, SIZE_MAX);
  for (const auto& [old_path, count] : count_matching_files(connection, sources))
    add_if_moved(old_path, count);
  return moved;
}

void mark_files_checked(Writer& writer) {
  write_setting(writer.database(), kCheckedKeySetting,
                writer.database().run("SELECT max(key) FROM files").value_or(0));
}

}  // namespace gnomon::collection
