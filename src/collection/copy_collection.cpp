#include "collection/copy_collection.h"

#include "collection/database_backup.h"
#include "collection/document_batch.h"
#include "collection/project_directory.h"
#include "collection/staged_file.h"
#include "core/errors.h"
#include "documents/code_structure.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

/// Everything that does not depend on the model.
constexpr const char* kCopyFileTables = R"(
INSERT INTO sources SELECT * FROM original.sources;
INSERT INTO mount_points SELECT * FROM original.mount_points;
INSERT INTO files SELECT * FROM original.files;
INSERT INTO skipped_files SELECT * FROM original.skipped_files;
INSERT INTO removed_paths SELECT * FROM original.removed_paths;
INSERT INTO removed_records SELECT * FROM original.removed_records;
REPLACE INTO settings SELECT * FROM original.settings
  WHERE key IN ('directory', 'copy_location', 'checked_file_key');
)";
constexpr size_t kCopiedDocumentsPerLookup = 256;
constexpr size_t kMaxCopyBatchSize = size_t{64} << 20;

/// Makes relative paths in the database at `path` resolve against `base_directory` while the
/// database is in `location`.
void pin_copy_paths(const fs::path& path, const fs::path& location,
                    const fs::path& base_directory) {
  Connection connection(path, false);
  PathCodec::pin_base_directory(connection.database(), location, base_directory);
  // Closing the connection would not report a failed checkpoint.
  if (!connection.database().try_checkpoint()) sqlite::fail_on_busy(path);
}

/// A project collection always resolves relative paths against its own project directory.
void check_project_target(Connection& source, const fs::path& target_path) {
  const auto project_directory = find_project_directory(target_path);
  const fs::path& base_directory = source.get_path_codec().base_directory();
  if (!project_directory || project_directory == base_directory ||
      !source.database().run("SELECT 1 FROM sources UNION ALL SELECT 1 FROM files"))
    return;
  throw_error<InvalidArgument>(
      "cannot copy to {}: its paths would be relative to {} instead of {}; index that directory",
      target_path.native(), project_directory->native(), base_directory.native());
}

/// Returns a block for each stored passage of a whole file, so that splitting it again keeps its
/// headings, pages and lines without reading the file.
std::optional<documents::DocumentStructure> restore_structure(Connection& connection,
                                                              const StoredDocument& stored,
                                                              std::string_view text) {
  if (!stored.origin.file || stored.origin.line) return std::nullopt;
  const bool is_code = documents::is_source_code(read_file_path(connection, *stored.origin.file));
  documents::DocumentStructure structure;
  documents::LineCounter line_counter(text);
  size_t offset = 0;
  for (auto rows = connection.database().query(
           "SELECT text, first_line, last_line, page, heading FROM passages "
           "WHERE key >= ? AND key < ? ORDER BY key",
           {stored.key, stored.key + stored.passage_count});
       rows.next();) {
    const Passage passage = read_passage(rows, 0);
    const size_t begin = text.find(passage.text, offset);
    if (begin == text.npos) return std::nullopt;
    offset = begin + passage.text.size();
    if (structure.headings.back() != passage.heading) structure.headings.push_back(passage.heading);
    documents::BlockSpan& block = structure.blocks.emplace_back(
        begin, offset, is_code ? BlockKind::kCode : BlockKind::kProse,
        static_cast<uint32_t>(passage.heading.empty() ? 0 : structure.headings.size() - 1),
        static_cast<uint32_t>(passage.page));
    if (line_counter.find_line(begin) == passage.first_line &&
        line_counter.find_line(offset) == passage.last_line)
      continue;
    block.first_line = static_cast<uint32_t>(passage.first_line);
    block.last_line = static_cast<uint32_t>(passage.last_line);
  }
  return structure;
}

/// Splits and embeds the documents of `original` with the model of `target`, and adds them to it.
void embed_documents_again(Connection& original, Storage& target, const UpdateOptions& options) {
  const size_t document_count = read_last_commit(original.database()).document_count;
  DocumentBatch batch(target, options.stop, false);
  std::vector<DocumentBatch::Entry> chunk;
  std::vector<Origin> origins;
  size_t completed_count = 0, chunk_size = 0;
  const auto commit_batch = [&] {
    batch.embed_passages(
        scale_progress(options.on_progress, completed_count, origins.size(), document_count));
    UpdateReport report;
    batch.commit(
        target.options().wait,
        [&](Writer& writer, UpdateReport& counts) {
          for (size_t index = 0; index < origins.size(); ++index)
            batch.entries()[index].write(writer, origins[index], counts);
        },
        report);
    completed_count += std::exchange(origins, {}).size();
  };
  for_each_document(original, [&](const StoredDocument& stored) {
    DocumentBatch::Entry& entry = chunk.emplace_back(read_document(original, stored.key));
    entry.structure = restore_structure(original, stored, entry.document.text);
    origins.push_back(stored.origin);
    chunk_size += entry.document.text.size();
    if (chunk.size() < kCopiedDocumentsPerLookup && chunk_size < kMaxCopyBatchSize) return;
    batch.add_documents(std::exchange(chunk, {}));
    chunk_size = 0;
    if (batch.memory_size() >= kMaxCopyBatchSize) commit_batch();
  });
  batch.add_documents(std::move(chunk));
  commit_batch();
}

void copy_file_tables(const fs::path& original_path, const fs::path& target_path) {
  Connection target(target_path, false);
  target.database().run("ATTACH ? AS original", {original_path.native()});
  target.database().run_script(kCopyFileTables);
}

}  // namespace

void copy_collection(Storage& storage, const fs::path& path,
                     const std::optional<CollectionModel>& model, const UpdateOptions& options) {
  const StagedFile output(path, StagedFile::Mode::kCreate);
  // SQLite could apply the log of a deleted database to the copy.
  if (const fs::path log_path = add_suffix(output.target_path(), kWalSuffix); find_status(log_path))
    throw_file_error("create", log_path, std::make_error_code(std::errc::file_exists));
  const fs::path staging_path = output.staging_path();
  const fs::path backup_path = model ? add_suffix(staging_path, ".original") : staging_path;

  std::optional<Storage> target;
  if (model) {
    CollectionOptions target_options = storage.options();
    target_options.model = *model;
    target_options.metric.reset();
    target_options.create = true;
    target.emplace(staging_path, target_options).bind_model();
  }
  fs::path base_directory;
  size_t document_count = 0;
  storage.read([&](Connection& connection) {
    document_count = read_last_commit(connection.database()).document_count;
    base_directory = connection.get_path_codec().base_directory();
    check_project_target(connection, output.target_path());
    back_up_database(connection.database(), backup_path, options.stop);
  });
  if (target) {
    pin_copy_paths(backup_path, backup_path.parent_path(), base_directory);
    copy_file_tables(backup_path, staging_path);
    Connection original(backup_path, false);
    embed_documents_again(original, *target, options);
    target.reset();
  }
  pin_copy_paths(staging_path, output.target_path().parent_path(), base_directory);
  if (options.on_progress) options.on_progress(document_count, document_count);
  check_cancellation(options.stop);
  output.commit();
}

}  // namespace gnomon::collection
