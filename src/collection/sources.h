#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <span>

#include "collection/writer.h"

namespace gnomon::collection {

/// A path that was given to `index`.
struct Source {
  int64_t key = 0;
  /// The inode and birth time of a directory, which a rename preserves. Empty if unknown. See also
  /// get_hidden_source_token.
  std::string identity = {};
  /// The serialized options for new files below it.
  std::string record_fields = {};
  /// The serialized `include` and `exclude`. Unset if those of an outer source apply.
  std::optional<std::string> globs = {};
};

/// False for a hidden source that another copy of the project collection has added.
bool is_source_confirmed(const std::filesystem::path& database_path,
                         const std::filesystem::path& path, const Source& source);

/// A row of `files`.
struct StoredFile {
  int64_t key;
  /// The outermost source whose traversal has listed the file.
  std::optional<int64_t> source;
  std::string signature;
  std::string record_fields;
  size_t document_count;
  std::optional<int64_t> content_hash;
};
using StoredFiles = std::map<std::string, StoredFile>;

/// Adds the rows of the files at or below `path` to `files`.
void read_stored_files(Connection& connection, const std::filesystem::path& path,
                       StoredFiles& files);
/// Adds the row with `key`, if there is one.
void read_stored_file(Connection& connection, int64_t key, StoredFiles& files);

/// Whether `path` no longer names a regular file without going through a symlinked directory.
/// False if its status cannot be read.
bool is_file_missing(const std::filesystem::path& path);

/// The tables `sources` and `mount_points`. Paths are absolute.
class SourceTable {
 public:
  explicit SourceTable(Connection& connection);

  /// Registers the roots of a run, and the mount points above and below them.
  void store_roots(Writer& writer, std::span<const std::filesystem::path> roots,
                   std::span<const std::filesystem::path> mount_points,
                   const std::string& record_fields);
  void remove_sources_within(Writer& writer, const std::filesystem::path& path) const;

  /// Returns the options for a file that has no documents: those of its sources, and then of a
  /// missing file with the same name. Failing those, the record fields, but not the encoding, are
  /// those of the files in the same directory.
  std::string inherit_record_fields(const std::filesystem::path& path, bool is_explicit) const;
  /// Returns the registered mount point that contains `path`, if nothing is mounted there now.
  std::optional<std::filesystem::path> find_unmounted_ancestor(
      const std::filesystem::path& path) const;
  /// Treats `mount_point` as an ordinary directory. `store_roots` deletes its row.
  void unregister_mount(const std::filesystem::path& mount_point);
  /// Returns the sources with another path whose directory is now one of `roots`.
  std::vector<std::filesystem::path> find_renamed_sources(
      std::span<const std::filesystem::path> roots) const;

  bool has_unmounted_directories() const { return !unmounted_directories_.empty(); }

  const std::map<std::string, Source>& get_sources() const { return sources_; }
  /// Null for an unknown path.
  const Source* find_source(const std::string& path) const;
  int64_t get_key(const std::string& root) const { return sources_.at(root).key; }
  /// Empty for an unknown key.
  std::string_view find_path(std::optional<int64_t> key) const;

 private:
  void read_file_fields(Connection& connection);
  /// Takes each option from the innermost source that contains `path` and sets it.
  std::string find_source_fields(const std::filesystem::path& path) const;
  /// Returns the options of the missing file whose path shares the longest suffix with `path`, if
  /// it has the same name.
  std::string find_moved_file_fields(const std::filesystem::path& path) const;

  std::map<std::string, Source> sources_;
  std::map<int64_t, std::string> paths_by_key_;
  /// Whether any source or file has them.
  bool has_record_fields_ = false;
  /// The options of the stored files that are missing, by their paths with the bytes reversed.
  std::map<std::string, std::string> fields_by_reversed_path_;
  std::map<std::string, std::string> fields_by_directory_;
  std::set<std::filesystem::path> unmounted_directories_;
  std::vector<std::filesystem::path> unregistered_mounts_;
};

}  // namespace gnomon::collection
