#include "collection/source_filter.h"

#include <algorithm>

#include "core/bytes.h"
#include "core/errors.h"
#include "core/files.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

/// The column `sources.globs` has, for each glob, '+' or '-', the glob and a NUL byte.
struct GlobLists {
  explicit GlobLists(std::string_view serialized) {
    for (size_t end = 0; (end = serialized.find('\0', 1)) != serialized.npos;
         serialized.remove_prefix(end + 1))
      (serialized[0] == '+' ? include : exclude).emplace_back(serialized.substr(1, end - 1));
  }

  std::string serialize() const {
    std::string serialized;
    for (const std::string& glob : include) serialized.append("+").append(glob).push_back('\0');
    for (const std::string& glob : exclude) serialized.append("-").append(glob).push_back('\0');
    return serialized;
  }
  documents::PathGlobs compile() const { return {include, exclude}; }

  std::vector<std::string> include;
  std::vector<std::string> exclude;
};

GlobLists override_globs(GlobLists lists, const UpdateOptions& options) {
  if (options.include) lists.include = *options.include;
  if (options.exclude) lists.exclude = *options.exclude;
  return lists;
}

/// A renamed directory has the globs of its previous path.
std::optional<std::string> find_previous_globs(const SourceTable& sources, const fs::path& root) {
  if (const Source* source = sources.find_source(root)) return source->globs;
  const std::vector<fs::path> old_paths = sources.find_renamed_sources({&root, 1});
  return old_paths.empty() ? std::nullopt : sources.find_source(old_paths[0])->globs;
}

}  // namespace

int64_t hash_removed_path(const PathCodec& codec, std::string_view path) {
  return static_cast<int64_t>(hash_bytes(codec.encode(path)));
}

int64_t hash_removed_record(std::string_view id, std::string_view text) {
  return static_cast<int64_t>(hash_bytes(text, hash_bytes(id)));
}

SourceFilter::SourceFilter(Connection& connection, const SourceTable& sources,
                           std::span<const fs::path> roots, const UpdateOptions& options)
    : codec_(connection.get_path_codec()), roots_(roots.begin(), roots.end()) {
  const GlobLists requested = override_globs(GlobLists(""), options);
  requested.compile();
  if (!requested.serialize().empty() && !roots.empty() && std::ranges::all_of(roots, is_file)) {
    throw_error<InvalidArgument>(
        "include and exclude select among the files of a directory, but {} is a file",
        roots[0].native());
  }
  for (auto rows = connection.database().query("SELECT path_hash FROM removed_paths"); rows.next();)
    removed_hashes_.insert(rows.get_integer(0));
  for (const auto& [path, source] : sources.get_sources()) {
    if (source.globs) globs_by_source_.emplace(path, GlobLists(*source.globs).compile());
  }
  // An outer root comes first, since it resets the globs of the sources inside it.
  std::ranges::sort(roots_);
  for (const fs::path& root : roots_) {
    if (!removed_hashes_.empty()) removed_hashes_.erase(hash_removed_path(codec_, root.native()));
    if (!directory_exists(root)) continue;
    std::optional<std::string> globs = find_previous_globs(sources, root);
    if (options.include || options.exclude)
      globs = override_globs(GlobLists(globs.value_or("")), options).serialize();
    // As with an ignored directory, passing it explicitly overrides an outer source's rule.
    if (!globs && is_rejected_by_globs(root.native(), true)) globs = "";
    const Source* source = sources.find_source(root);
    if (globs && (source == nullptr || source->globs != globs || !globs_by_source_.contains(root)))
      set_root_globs(root, *globs);
  }
}

void SourceFilter::set_root_globs(const fs::path& root, const std::string& serialized) {
  std::erase_if(globs_by_source_, [&](const auto& entry) {
    if (!is_within(entry.first, root)) return false;
    changed_globs_[entry.first] = std::nullopt;
    return true;
  });
  globs_by_source_.emplace(root, GlobLists(serialized).compile());
  changed_globs_[root] = serialized;
}

bool SourceFilter::is_rejected_by_globs(std::string_view path, bool is_directory) const {
  for (size_t end = path.size(); end > 0 && !globs_by_source_.empty();) {
    end = path.rfind('/', end - 1);
    if (end == path.npos || end + 1 == path.size()) break;
    const auto found = globs_by_source_.find(path.substr(0, std::max<size_t>(end, 1)));
    if (found == globs_by_source_.end()) continue;
    return is_directory ? !found->second.can_match_below(path.substr(end + 1))
                        : !found->second.matches(path.substr(end + 1));
  }
  return false;
}

std::optional<documents::SkipCause> SourceFilter::find_skip_cause(std::string_view path,
                                                                  bool is_directory) const {
  if (!removed_hashes_.empty() && removed_hashes_.contains(hash_removed_path(codec_, path)))
    return documents::SkipCause::kRemoved;
  if (is_rejected_by_globs(path, is_directory)) return documents::SkipCause::kExcluded;
  return std::nullopt;
}

bool SourceFilter::rejects_source(const fs::path& source) const {
  return std::ranges::any_of(
             changed_globs_,
             [&](const auto& entry) { return entry.second && is_within(source, entry.first); }) &&
         is_rejected_by_globs(source.native(), directory_exists(source));
}

void SourceFilter::write_changes(Connection& connection) const {
  sqlite::Database& database = connection.database();
  for (const auto& [path, globs] : changed_globs_) {
    database.run(
        "UPDATE sources SET globs = ? WHERE path = ? OR path = ?",
        {globs ? sqlite::Value(sqlite::Blob{*globs}) : sqlite::Value(), codec_.encode(path), path});
  }
  for (const fs::path& root : roots_) {
    database.run("DELETE FROM removed_paths WHERE path_hash = ?",
                 {hash_removed_path(codec_, root.native())});
  }
}

}  // namespace gnomon::collection
