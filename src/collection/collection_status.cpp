#include "collection/collection_status.h"

#include "collection/pending_vectors.h"
#include "collection/project_directory.h"
#include "collection/skip_table.h"
#include "collection/sources.h"

namespace gnomon::collection {

CollectionStatus read_collection_status(Storage& storage) {
  const auto project_directory = find_project_directory(storage.path());
  CollectionStatus status;
  storage.read([&](Connection& connection) {
    sqlite::Database& database = connection.database();
    const SourceTable sources(connection);
    for (const auto& [path, source] : sources.get_sources()) {
      if (!project_directory || (is_in_project(path, *project_directory) &&
                                 is_source_confirmed(storage.path(), path, source)))
        status.sources.emplace_back(path);
    }
    status.model = read_setting(database, "model");
    status.file_count = *database.run("SELECT count(*) FROM files");
    status.document_count = read_last_commit(database).document_count;
    status.passage_count = *database.run("SELECT count(*) FROM passages");
    status.pending_passage_count = count_pending_passages(database);
  });
  return status;
}

std::vector<SkippedFile> read_skipped_files(Storage& storage) {
  SkipRecords records;
  storage.read([&](Connection& connection) { read_skip_records(connection, "/", records); });
  std::vector<SkippedFile> files;
  files.reserve(records.size());
  for (auto& [path, record] : records) files.push_back({path, std::move(record.cause)});
  return files;
}

}  // namespace gnomon::collection
