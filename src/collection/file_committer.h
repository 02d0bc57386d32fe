#pragma once

#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "collection/document_batch.h"
#include "collection/update_plan.h"
#include "documents/extractor.h"

namespace gnomon::collection {

struct FileDocument {
  documents::SourceDocument source;
  bool has_derived_id;
};

/// Writes the documents and the `files` rows of one `index` call, in several transactions. A
/// file's signature is stored only when its documents match it, so an interrupted run can resume.
class FileCommitter {
 public:
  /// Each commit adds its counts to `report`.
  FileCommitter(Storage& storage, UpdatePlan& plan, const UpdateOptions& options,
                UpdateReport& report)
      : storage_(storage),
        plan_(plan),
        stop_(options.stop),
        report_(report),
        last_commit_(plan.commit),
        batch_(storage, options.stop, true,
               options.defer_embedding ? DocumentBatch::EmbeddingMode::kDeferred
                                       : DocumentBatch::EmbeddingMode::kAfterCommit) {}

  /// `file_index` is an index into `plan.files`.
  void add_documents(size_t file_index, std::vector<FileDocument> file_documents);
  /// Call after the last `add_documents` of a file that was read to its end.
  void complete_file(size_t file_index) { completed_files_.push_back(file_index); }
  /// Returns whether it added pending passages.
  bool commit_batch(Clock::duration timeout);
  /// The final transaction. Until then obsolete documents stay, so that text that moved to another
  /// file reuses its vectors.
  void remove_obsolete_documents(Clock::duration timeout);

  /// The bytes of text, and an estimate of the bytes of memory, that were added since the last
  /// commit.
  size_t text_size() const { return text_size_; }
  size_t get_memory_size() const { return batch_.memory_size() + unsplit_size_; }

 private:
  struct Location {
    size_t file_index;
    std::optional<int64_t> line;
    bool has_derived_id;
  };
  /// What this run has read from one file.
  struct FileContent {
    std::optional<int64_t> content_hash;
    /// The keys of the documents written so far.
    std::unordered_set<RowId> document_keys;
  };

  void split_entries();
  /// The plan and the earlier commits do not apply to a backup that was restored during the run.
  void reject_restored_backup(sqlite::Database& database) const;
  void write_document(Writer& writer, const DocumentBatch::Entry& entry, const Location& location,
                      UpdateReport& counts);
  std::vector<RowId> find_obsolete_documents(Writer& writer, size_t file_index);
  void write_file_row(Writer& writer, size_t file_index);
  void finalize_file(Writer& writer, size_t file_index);

  Storage& storage_;
  UpdatePlan& plan_;
  std::stop_token stop_;
  UpdateReport& report_;
  Commit last_commit_;
  bool has_stored_roots_ = false;
  /// By file index, until the file's row is final.
  std::unordered_map<size_t, FileContent> contents_;

  DocumentBatch batch_;
  /// Entries accumulate here, so that `batch_` can split several files in parallel.
  std::vector<DocumentBatch::Entry> unsplit_entries_;
  size_t unsplit_size_ = 0;
  size_t text_size_ = 0;
  /// One for each entry of `batch_`, and then of `unsplit_entries_`.
  std::vector<Location> locations_;
  /// The files that were read to the end since the last commit.
  std::vector<size_t> completed_files_;
};

}  // namespace gnomon::collection
