#include "collection/sources.h"

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>

#include "collection/project_directory.h"
#include "collection/record_fields.h"
#include "documents/traversal.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

std::string read_directory_identity(const fs::path& path) {
  struct statx status{};
  constexpr unsigned kMask = STATX_TYPE | STATX_INO | STATX_BTIME;
  if (statx(AT_FDCWD, path.c_str(), 0, kMask, &status) != 0 || (status.stx_mask & kMask) != kMask ||
      !S_ISDIR(status.stx_mode) || status.stx_btime.tv_sec == 0 || documents::is_mount_point(path))
    return "";
  return fmt::format("{} {}.{}", status.stx_ino, status.stx_btime.tv_sec, status.stx_btime.tv_nsec);
}

std::string reverse_path(const fs::path& path) {
  return {path.native().rbegin(), path.native().rend()};
}

#define GNOMON_SELECT_STORED_FILES                       \
  "SELECT path, key, source, signature, record_fields, " \
  "(SELECT count(*) FROM documents WHERE file = files.key), content_hash FROM files "

void add_stored_files(const PathCodec& codec, sqlite::Rows&& rows, StoredFiles& files) {
  while (rows.next()) {
    files.insert_or_assign(
        files.end(), codec.decode_string(rows.get_bytes(0)),
        StoredFile{rows.get_integer(1), rows.get_nullable_integer(2),
                   std::string(rows.get_bytes(3)), std::string(rows.get_bytes(4)),
                   static_cast<size_t>(rows.get_integer(5)), rows.get_nullable_integer(6)});
  }
}

}  // namespace

void read_stored_files(Connection& connection, const fs::path& path, StoredFiles& files) {
  const PathCodec& codec = connection.get_path_codec();
  for (const auto& [lower, upper] : codec.get_subtree_ranges(path)) {
    add_stored_files(codec,
                     connection.database().query(
                         GNOMON_SELECT_STORED_FILES "WHERE path >= ? AND path < ?", {lower, upper}),
                     files);
  }
}

void read_stored_file(Connection& connection, int64_t key, StoredFiles& files) {
  const PathCodec& codec = connection.get_path_codec();
  add_stored_files(
      codec, connection.database().query(GNOMON_SELECT_STORED_FILES "WHERE key = ?", {key}), files);
}

#undef GNOMON_SELECT_STORED_FILES

bool is_file_missing(const fs::path& path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type != fs::file_type::regular) return type != fs::file_type::none;
  return fs::canonical(path.parent_path(), error) != path.parent_path() && !error;
}

bool is_source_confirmed(const fs::path& database_path, const fs::path& path,
                         const Source& source) {
  return get_hidden_source_token(database_path, path).value_or(source.identity) == source.identity;
}

SourceTable::SourceTable(Connection& connection) {
  const PathCodec& codec = connection.get_path_codec();
  sqlite::Database& database = connection.database();
  for (auto rows = database.query("SELECT key, path, identity, record_fields, globs FROM sources");
       rows.next();) {
    const std::string& path = paths_by_key_[rows.get_integer(0)] = codec.decode(rows.get_bytes(1));
    sources_[path] = {rows.get_integer(0), std::string(rows.get_bytes(2)),
                      std::string(rows.get_bytes(3))};
    has_record_fields_ |= !rows.get_bytes(3).empty();
    if (!rows.is_null(4)) sources_[path].globs = rows.get_bytes(4);
  }
  read_file_fields(connection);
  const bool is_project = find_project_directory(database.path()).has_value();
  for (auto rows = database.query("SELECT path FROM mount_points"); rows.next();) {
    const fs::path path = codec.decode(rows.get_bytes(0));
    // A project's own directory is available, wherever it was when it was indexed.
    if (!documents::is_mount_point(path) && !(is_project && is_within(database.path(), path)))
      unmounted_directories_.insert(path);
  }
}

void SourceTable::read_file_fields(Connection& connection) {
  const PathCodec& codec = connection.get_path_codec();
  sqlite::Database& database = connection.database();
  for (auto rows = database.query(
           "SELECT path, record_fields FROM files WHERE record_fields NOT IN ('', ?)",
           {kUnknownRecordFields});
       rows.next();) {
    const fs::path path = codec.decode(rows.get_bytes(0));
    const std::string serialized(rows.get_bytes(1));
    has_record_fields_ = true;
    if (!find_status(path)) fields_by_reversed_path_[reverse_path(path)] = serialized;
    documents::ReadOptions fields = parse_record_fields(serialized);
    fields.encoding.reset();
    if (fields.id_field || !fields.text_fields.empty())
      fields_by_directory_[path.parent_path()] = serialize_record_fields(fields);
  }
  if (fields_by_reversed_path_.empty()) return;
  // A moved file without options must not inherit those of another file with the same name.
  for (auto rows = database.query("SELECT path FROM files WHERE record_fields = ''");
       rows.next();) {
    const fs::path path = codec.decode(rows.get_bytes(0));
    if (!find_status(path)) fields_by_reversed_path_[reverse_path(path)] = "";
  }
}

void SourceTable::store_roots(Writer& writer, std::span<const fs::path> roots,
                              std::span<const fs::path> mount_points,
                              const std::string& record_fields) {
  const PathCodec& codec = writer.connection().get_path_codec();
  sqlite::Database& database = writer.database();
  std::set<fs::path> ancestors;
  for (const fs::path& root : roots) {
    const auto existing = sources_.find(root);
    Source source = existing != sources_.end() ? existing->second : Source{};
    source.identity =
        get_hidden_source_token(database.path(), root).value_or(read_directory_identity(root));
    source.record_fields = merge_record_fields(record_fields, source.record_fields);
    if (!database.run("SELECT 1 FROM sources WHERE key = ? AND identity = ? AND record_fields = ?",
                      {source.key, source.identity, source.record_fields})) {
      source.key = *database.run(
          "INSERT INTO sources (path, identity, record_fields) VALUES (?1, ?2, ?3) "
          "ON CONFLICT DO UPDATE SET identity = ?2, record_fields = ?3 RETURNING key",
          {codec.encode(root), source.identity, source.record_fields});
    }
    has_record_fields_ |= !source.record_fields.empty();
    paths_by_key_[source.key] = root;
    sources_[root] = std::move(source);
    fs::path ancestor = root;
    while (ancestor.has_relative_path() && ancestors.insert(ancestor).second)
      ancestor = ancestor.parent_path();
  }
  for (const fs::path& path : unregistered_mounts_) {
    database.run("DELETE FROM mount_points WHERE path = ? OR path = ?",
                 {codec.encode(path), path.native()});
  }
  std::erase_if(ancestors, [](const fs::path& path) { return !documents::is_mount_point(path); });
  ancestors.insert(mount_points.begin(), mount_points.end());
  for (const fs::path& path : ancestors)
    database.run("INSERT OR IGNORE INTO mount_points VALUES (?)", {codec.encode(path)});
}

void SourceTable::remove_sources_within(Writer& writer, const fs::path& path) const {
  for (const auto& [lower, upper] : writer.connection().get_path_codec().get_subtree_ranges(path)) {
    writer.database().run(
        "DELETE FROM sources WHERE path >= ? AND path < ? AND "
        "key NOT IN (SELECT source FROM files WHERE source IS NOT NULL)",
        {lower, upper});
  }
}

std::string SourceTable::inherit_record_fields(const fs::path& path, bool is_explicit) const {
  if (!has_record_fields_) return "";
  std::string serialized =
      merge_record_fields(find_source_fields(path), find_moved_file_fields(path));
  const auto found = fields_by_directory_.find(path.parent_path());
  if (is_explicit || found == fields_by_directory_.end()) return serialized;
  const documents::ReadOptions fields = parse_record_fields(serialized);
  if (fields.id_field || !fields.text_fields.empty()) return serialized;
  return merge_record_fields(serialized, found->second);
}

std::string SourceTable::find_source_fields(const fs::path& path) const {
  std::string fields;
  for (fs::path ancestor = path;; ancestor = ancestor.parent_path()) {
    if (const auto source = sources_.find(ancestor); source != sources_.end())
      fields = merge_record_fields(fields, source->second.record_fields);
    if (!ancestor.has_relative_path()) return fields;
  }
}

std::string SourceTable::find_moved_file_fields(const fs::path& path) const {
  const std::string key = reverse_path(path);
  size_t max_suffix_size = path.filename().native().size();
  std::string fields;
  // The longest common prefix is with one of the two neighbours of `key`.
  auto entry = fields_by_reversed_path_.lower_bound(key);
  if (entry != fields_by_reversed_path_.begin()) --entry;
  for (int i = 0; i < 2 && entry != fields_by_reversed_path_.end(); ++i, ++entry) {
    const size_t suffix_size = std::ranges::mismatch(key, entry->first).in1 - key.begin();
    if (suffix_size <= max_suffix_size) continue;
    max_suffix_size = suffix_size;
    fields = entry->second;
  }
  return fields;
}

std::optional<fs::path> SourceTable::find_unmounted_ancestor(const fs::path& path) const {
  for (const fs::path& mount_point : unmounted_directories_) {
    if (is_within(path, mount_point)) return mount_point;
  }
  return std::nullopt;
}

void SourceTable::unregister_mount(const fs::path& mount_point) {
  unmounted_directories_.erase(mount_point);
  unregistered_mounts_.push_back(mount_point);
}

std::vector<fs::path> SourceTable::find_renamed_sources(std::span<const fs::path> roots) const {
  std::map<std::string, std::string> roots_by_identity;
  for (const fs::path& root : roots) roots_by_identity[read_directory_identity(root)] = root;
  roots_by_identity.erase("");
  std::vector<fs::path> paths;
  for (const auto& [path, source] : sources_) {
    const auto root = roots_by_identity.find(source.identity);
    if (root != roots_by_identity.end() && root->second != path) paths.emplace_back(path);
  }
  return paths;
}

const Source* SourceTable::find_source(const std::string& path) const {
  const auto found = sources_.find(path);
  return found != sources_.end() ? &found->second : nullptr;
}

std::string_view SourceTable::find_path(std::optional<int64_t> key) const {
  const auto found = paths_by_key_.find(key.value_or(0));
  return found != paths_by_key_.end() ? std::string_view(found->second) : "";
}

}  // namespace gnomon::collection
