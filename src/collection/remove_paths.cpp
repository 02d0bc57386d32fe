#include "collection/remove_paths.h"

#include <algorithm>

#include "collection/path_set.h"
#include "collection/skip_table.h"
#include "collection/source_filter.h"
#include "collection/stored_documents.h"
#include "core/errors.h"

namespace gnomon::collection {

size_t remove_stored_paths(Storage& storage, std::span<const std::filesystem::path> paths) {
  storage.check_writable();
  // A running `index` would store the files again.
  const FairLock lock(storage.path(), FairLock::Scope::kIndexRun, {storage.options().wait});
  size_t removed_count = 0;
  storage.write({storage.options().wait}, [&](Writer& writer) {
    Connection& connection = writer.connection();
    sqlite::Database& database = writer.database();
    const SourceTable sources(connection);
    std::vector<std::filesystem::path> resolved_paths;
    StoredFiles files;
    SkipRecords stored_skips, skips;
    for (const std::filesystem::path& argument : paths) {
      const std::filesystem::path& path = resolved_paths.emplace_back(resolve_path(argument));
      const int64_t hash = hash_removed_path(connection.get_path_codec(), path.native());
      read_stored_files(connection, path, files);
      read_skip_records(connection, path, stored_skips);
      const auto covers_path = [&](const auto& map) {
        return map.contains(path) || !get_subtree(map, path).empty();
      };
      if (!covers_path(files) && !covers_path(stored_skips) &&
          !covers_path(sources.get_sources()) &&
          !database.run("SELECT 1 FROM removed_paths WHERE path_hash = ?", {hash})) {
        throw_error<InvalidArgument>("{} has no file at or below {}; nothing was removed",
                                     storage.path().native(), argument.native());
      }
      database.run("INSERT OR IGNORE INTO removed_paths VALUES (?)", {hash});
    }
    for (const auto& [path, file] : files) {
      removed_count += writer.remove_file(file.key);
      database.run("DELETE FROM removed_records WHERE path_hash = ?",
                   {hash_removed_path(connection.get_path_codec(), path)});
    }
    PathSet remaining_sources;
    const PathSet removed_paths(resolved_paths.begin(), resolved_paths.end());
    for (const auto& [path, source] : sources.get_sources()) {
      if (find_outermost(removed_paths, path).empty()) remaining_sources.insert(path);
    }
    for (const std::string& path : removed_paths) {
      sources.remove_sources_within(writer, path);
      if (find_outermost(removed_paths, path) == path &&
          !find_outermost(remaining_sources, path).empty() && find_status(path))
        skips[path] = {format_skip_cause(documents::SkipCause::kRemoved)};
    }
    write_skip_records(connection, stored_skips, skips);
  });
  return removed_count;
}

size_t remove_stored_records(Storage& storage, std::span<const std::string> ids) {
  storage.check_writable();
  const FairLock lock(storage.path(), FairLock::Scope::kIndexRun, {storage.options().wait});
  size_t removed_count = 0;
  storage.write({storage.options().wait}, [&](Writer& writer) {
    Connection& connection = writer.connection();
    for (const std::string& id : ids) {
      const auto stored = find_document(connection, id);
      if (!stored) continue;
      if (const auto file = stored->origin.file) {
        writer.database().run("INSERT OR IGNORE INTO removed_records VALUES (?, ?)",
                              {hash_removed_path(connection.get_path_codec(),
                                                 read_file_path(connection, *file).native()),
                               hash_removed_record(stored->origin.has_derived_id ? "" : id,
                                                   read_document(connection, stored->key).text)});
      }
      writer.remove_and_invalidate_file(stored->key);
      ++removed_count;
    }
  });
  return removed_count;
}

}  // namespace gnomon::collection
