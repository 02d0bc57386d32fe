#include "collection/file_committer.h"

#include "collection/file_signature.h"
#include "collection/moved_files.h"

namespace gnomon::collection {
namespace {

constexpr size_t kMaxUnsplitEntryCount = 1024;
constexpr size_t kMaxUnsplitSize = size_t{4} << 20;

}  // namespace

void FileCommitter::add_documents(size_t file_index, std::vector<FileDocument> file_documents) {
  FileContent& content = contents_[file_index];
  for (auto& [source, has_derived_id] : file_documents) {
    auto& [document, line, structure] = source;
    content.content_hash = extend_content_hash(content.content_hash, document.text);
    locations_.push_back({file_index, line, has_derived_id});
    text_size_ += document.text.size();
    unsplit_size_ += document.text.size() + document.metadata.size();
    unsplit_entries_.push_back({std::move(document), std::move(structure)});
  }
  if (unsplit_entries_.size() >= kMaxUnsplitEntryCount || unsplit_size_ >= kMaxUnsplitSize)
    split_entries();
}

void FileCommitter::split_entries() {
  batch_.add_documents(std::exchange(unsplit_entries_, {}));
  unsplit_size_ = 0;
}

void FileCommitter::reject_restored_backup(sqlite::Database& database) const {
  if (read_last_commit(database).generation < last_commit_.generation + kCommitHistorySize &&
      !has_commit(database, last_commit_))
    fail_on_replacement(storage_.path());
}

bool FileCommitter::commit_batch(Clock::duration timeout) {
  split_entries();
  const bool has_pending_passages = batch_.unembedded_size() > 0;
  std::vector<size_t> finalized_files;
  const auto write_batch = [&](Writer& writer, UpdateReport& counts) {
    reject_restored_backup(writer.database());
    if (!has_stored_roots_) plan_.write_sources(writer);
    for (size_t i = 0; i < locations_.size(); ++i)
      write_document(writer, batch_.entries()[i], locations_[i], counts);
    finalized_files.clear();
    for (const size_t file_index : completed_files_) {
      if (!find_obsolete_documents(writer, file_index).empty()) continue;
      write_file_row(writer, file_index);
      finalized_files.push_back(file_index);
    }
  };
  last_commit_ = batch_.commit(timeout, write_batch, report_);
  for (const size_t file_index : finalized_files) contents_.erase(file_index);
  has_stored_roots_ = true;
  locations_.clear();
  completed_files_.clear();
  text_size_ = 0;
  return has_pending_passages;
}

void FileCommitter::write_document(Writer& writer, const DocumentBatch::Entry& entry,
                                   const Location& location, UpdateReport& counts) {
  PlannedFile& file = plan_.files[location.file_index];
  if (file.state == FileState::kExcluded) return;
  const auto stored = find_document(writer.connection(), entry.document.id);
  // Another writer has upserted this id since it was claimed.
  if (stored && !stored->origin.file) {
    file.signature = format_signature(file.source, false);
    return;
  }
  const int64_t file_key = writer.register_file(file.source.path);
  writer.set_file_source(file_key, plan_.sources->get_key(file.outermost_source));
  // After an interruption, the next run reads both files again.
  writer.invalidate_file(file_key);
  if (stored && stored->origin.file != file_key) writer.invalidate_file(stored->origin.file);
  contents_[location.file_index].document_keys.insert(
      entry.write(writer, {file_key, location.line, location.has_derived_id}, counts));
}

std::vector<RowId> FileCommitter::find_obsolete_documents(Writer& writer, size_t file_index) {
  std::vector<RowId> keys =
      writer.list_documents(writer.register_file(plan_.files[file_index].source.path));
  std::erase_if(keys, [&](RowId key) { return contents_[file_index].document_keys.contains(key); });
  return keys;
}

void FileCommitter::write_file_row(Writer& writer, size_t file_index) {
  const PlannedFile& file = plan_.files[file_index];
  const int64_t file_key = writer.register_file(file.source.path);
  writer.set_file_source(file_key, plan_.sources->get_key(file.outermost_source));
  writer.database().run(
      "UPDATE files SET (signature, content_hash, record_fields) = (?1, ?2, ?3) "
      "WHERE key = ?4 AND (signature, content_hash, record_fields) IS NOT (?1, ?2, ?3)",
      {file.signature, sqlite::to_nullable(contents_[file_index].content_hash), file.record_fields,
       file_key});
}

void FileCommitter::remove_obsolete_documents(Clock::duration timeout) {
  MovedFiles moved;
  storage_.read([&](Connection& connection) {
    moved = find_moved_files(connection, *plan_.sources, plan_.roots->existing);
  });
  storage_.write({timeout, stop_}, [&](Writer& writer) {
    reject_restored_backup(writer.database());
    for (size_t index = 0; index < plan_.files.size(); ++index) finalize_file(writer, index);
    for (const auto& [path, file] : plan_.obsolete_files)
      report_.removed += writer.remove_file(file.key);
    for (const int64_t key : moved.file_keys) report_.removed += writer.remove_file(key);
    for (const std::filesystem::path& path : moved.old_paths)
      plan_.sources->remove_sources_within(writer, path);
    plan_.write_results(writer);
    mark_files_checked(writer);
  });
}

void FileCommitter::finalize_file(Writer& writer, size_t file_index) {
  const PlannedFile& file = plan_.files[file_index];
  if (file.state == FileState::kExcluded) {
    if (const auto key = find_file(writer.connection(), file.source.path))
      report_.removed += writer.remove_file(*key);
  } else if (file.state == FileState::kRead && contents_.contains(file_index)) {
    for (const RowId key : find_obsolete_documents(writer, file_index)) {
      writer.remove_document(key);
      ++report_.removed;
    }
    write_file_row(writer, file_index);
  } else if (const int64_t source = plan_.sources->get_key(file.outermost_source);
             file.state == FileState::kUnchanged && file.stored->source != source) {
    writer.set_file_source(file.stored->key, source);
  }
}

}  // namespace gnomon::collection
