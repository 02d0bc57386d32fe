#include "collection/update_files.h"

#include <algorithm>
#include <functional>

#include "collection/commit_schedule.h"
#include "collection/file_committer.h"
#include "collection/file_signature.h"
#include "collection/id_claims.h"
#include "collection/pending_vectors.h"
#include "collection/update_backlog.h"
#include "documents/prefetcher.h"
#include "gnomon/text_reader.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;
using documents::DocumentReader;
using documents::SourceDocument;

constexpr size_t kMaxBatchMemorySize = size_t{64} << 20;
constexpr size_t kRecordsPerLookup = 256;

std::vector<documents::Prefetcher::Request> list_pending_files(const UpdatePlan& plan) {
  std::vector<documents::Prefetcher::Request> requests;
  for (const PlannedFile& file : plan.files) {
    if (file.state == FileState::kPending)
      requests.push_back({&file.source, plan.get_read_options(file)});
  }
  return requests;
}

/// The first phase of `index`: reads the pending files of an UpdatePlan, and commits their text and
/// keywords.
class IndexRun {
 public:
  IndexRun(Storage& storage, UpdatePlan& plan, const UpdateOptions& options)
      : storage_(storage),
        options_(options),
        plan_(plan),
        id_claims_(plan_),
        committer_(storage, plan_, options, report_),
        prefetcher_(list_pending_files(plan_), storage.thread_count()) {}

  UpdateReport run() {
    report_ = plan_.count_unlisted_entries();
    plan_.report_listing_errors(on_skip_);
    for (size_t index = 0; index < plan_.files.size(); ++index) {
      const PlannedFile& file = plan_.files[index];
      if (file.state == FileState::kUnchanged) report_.unchanged += file.stored->document_count;
      if (file.state != FileState::kPending) continue;
      const size_t end_size = read_size_ + file.source.size;
      ingest_file(index);
      read_size_ = end_size;
      commit_if_due();
    }
    commit_batch();
    committer_.remove_obsolete_documents(get_commit_timeout(storage_.options(), start_time_));
    return report_;
  }

  /// The progress in bytes. Unless embedding is deferred, a byte is complete once it has a vector.
  size_t get_total_size() const { return plan_.input_size + backlog_size_; }
  size_t get_completed_size() const {
    return std::min(options_.defer_embedding ? read_size_ : completed_size_, plan_.input_size);
  }

 private:
  void record_skip(const fs::path& path, const std::exception& error) {
    if (!plan_.record_error(path, error)) return;
    if (dynamic_cast<const BinaryFile*>(&error) != nullptr) {
      ++report_.binary;
    } else if (dynamic_cast<const PrivateKeyFile*>(&error) != nullptr) {
      ++report_.private_keys;
    } else {
      ++report_.unreadable;
      if (options_.on_skip) options_.on_skip(path, error);
    }
  }

  void ingest_file(size_t index) {
    PlannedFile& file = plan_.files[index];
    documents::ReadOptions read_options = plan_.get_read_options(file);
    read_options.stop = options_.stop;
    DocumentReader reader(
        file.source, [&] { return prefetcher_.take_extractor(file.source, read_options); },
        on_skip_);
    const size_t start_size = read_size_;
    size_t valid_count = 0;
    std::vector<SourceDocument> chunk;
    while (auto document = reader.read_document()) {
      chunk.push_back(std::move(*document));
      if (chunk.size() < kRecordsPerLookup) continue;
      read_size_ = start_size + reader.get_consumed_size();
      valid_count += add_documents(index, std::exchange(chunk, {}), reader);
      commit_if_due();
    }
    if (reader.status() != DocumentReader::Status::kOk) {
      const bool is_io_error = reader.status() == DocumentReader::Status::kIoError;
      file.state = is_io_error && !is_file_missing(file.source.path) ? FileState::kUnreadable
                                                                     : FileState::kExcluded;
      return;
    }
    valid_count += add_documents(index, std::move(chunk), reader);
    // Fields that match no record are an error in the options, not a change of the file.
    const bool has_mismatched_fields = valid_count == 0 && reader.rejected_count() > 0 &&
                                       file.stored &&
                                       file.stored->record_fields != file.record_fields;
    file.state = has_mismatched_fields ? FileState::kUnreadable : FileState::kRead;
    if (reader.rejected_count() > 0) file.signature = format_signature(file.source, false);
    if (file.state == FileState::kRead) committer_.complete_file(index);
  }

  /// Adds the documents whose ids are available to the batch, and returns their count. An empty id
  /// is derived.
  size_t add_documents(size_t file_index, std::vector<SourceDocument> chunk,
                       DocumentReader& reader) {
    const fs::path& path = plan_.files[file_index].source.path;
    std::vector<FileDocument> accepted_documents;
    std::vector<FormatError> errors;
    storage_.read([&](Connection& connection) {
      const int64_t path_hash = hash_removed_path(connection.get_path_codec(), path.native());
      sqlite::Database& database = connection.database();
      const bool has_removed_records =
          database.run("SELECT 1 FROM removed_records WHERE path_hash = ?", {path_hash})
              .has_value();
      for (SourceDocument& source : chunk) {
        auto& [document, line, structure] = source;
        if (has_removed_records &&
            database.run("SELECT 1 FROM removed_records WHERE path_hash = ? AND record_hash = ?",
                         {path_hash, hash_removed_record(document.id, document.text)}))
          continue;
        const bool has_derived_id = document.id.empty();
        if (has_derived_id) document.id = derive_id(path, line);
        if (const auto owner = id_claims_.claim_id(connection, document.id, file_index)) {
          errors.push_back(
              documents::make_duplicate_id_error(derive_id(path, line), document.id, *owner));
        } else {
          accepted_documents.push_back({std::move(source), has_derived_id});
        }
      }
    });
    // Outside the transaction, since this runs the caller's callback.
    for (const FormatError& error : errors) reader.reject_document(error);
    const size_t accepted_count = accepted_documents.size();
    committer_.add_documents(file_index, std::move(accepted_documents));
    return accepted_count;
  }

  void commit_if_due() {
    check_cancellation(options_.stop);
    if (options_.on_progress) options_.on_progress(get_completed_size(), get_total_size());
    if (committer_.text_size() < batch_text_size_ &&
        committer_.get_memory_size() < kMaxBatchMemorySize &&
        Clock::now() - commit_time_ < kCommitInterval)
      return;
    commit_batch();
    batch_text_size_ = std::min(4 * batch_text_size_, kMaxCommitTextSize);
  }

  void commit_batch() {
    const bool has_pending_passages =
        committer_.commit_batch(get_commit_timeout(storage_.options(), start_time_));
    if (!has_pending_passages)
      completed_size_ += std::max(read_size_, committed_size_) - committed_size_;
    committed_size_ = read_size_;
    commit_time_ = Clock::now();
  }

  Storage& storage_;
  const UpdateOptions& options_;
  Clock::time_point start_time_ = Clock::now();
  Clock::time_point commit_time_ = start_time_;
  UpdateReport report_;
  documents::SkipCallback on_skip_ = std::bind_front(&IndexRun::record_skip, this);
  UpdatePlan& plan_;
  IdClaims id_claims_;
  FileCommitter committer_;
  documents::Prefetcher prefetcher_;
  size_t batch_text_size_ = kMinCommitTextSize;
  /// The text that earlier calls left pending, and that this one embeds.
  size_t backlog_size_ = options_.defer_embedding ? 0 : get_pending_text_size(storage_);
  /// The bytes of `plan_.input_size` that were read, those that were also committed, and those
  /// whose commit left no pending passage.
  size_t read_size_ = 0;
  size_t committed_size_ = 0;
  size_t completed_size_ = 0;
};

}  // namespace

UpdateReport commit_file_texts(Storage& storage, UpdatePlan& plan, const UpdateOptions& options) {
  return IndexRun(storage, plan, options).run();
}

UpdateReport update_files(Storage& storage, UpdatePaths paths, const UpdateOptions& options) {
  storage.check_writable();
  UpdateReport report;
  size_t completed_size = 0, total_size = 0;
  {
    const FairLock lock(storage.path(), FairLock::Scope::kIndexRun,
                        {storage.options().wait, options.stop});
    UpdatePlan plan(storage, paths, options, UpdateMode::kIndex);
    verify_touched_files(plan, kNoLimit, storage.thread_count(), options.stop);
    IndexRun index_run(storage, plan, options);
    report = index_run.run();
    completed_size = index_run.get_completed_size();
    total_size = index_run.get_total_size();
  }
  // Without the lock, so that other calls can index edited files meanwhile.
  if (!options.defer_embedding) {
    const size_t start_size = completed_size;
    const auto report_progress = [&](size_t completed_count, size_t total_count) {
      const double fraction = static_cast<double>(completed_count) / total_count;
      completed_size = std::max(
          completed_size, start_size + static_cast<size_t>(fraction * (total_size - start_size)));
      if (options.on_progress) options.on_progress(completed_size, total_size);
    };
    report.embedded_passages =
        embed_all_pending_passages(storage, options.stop, report_progress).embedded_count;
  }
  if (options.on_progress) options.on_progress(total_size, total_size);
  return report;
}

}  // namespace gnomon::collection
