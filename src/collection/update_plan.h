#pragma once

#include <unordered_map>

#include "collection/signature_index.h"
#include "collection/skip_table.h"
#include "collection/source_filter.h"
#include "collection/storage.h"
#include "collection/update_roots.h"
#include "documents/document_reader.h"

namespace gnomon::collection {

enum class FileState {
  kUnchanged,
  kPending,     ///< To be read.
  kDeferred,    ///< Not read by this run. Its stored documents are retained.
  kRead,        ///< Its stored documents become exactly those that this run read.
  kUnreadable,  ///< Its stored documents are retained.
  kExcluded,    ///< Not text, or missing. Its stored documents are removed.
};

struct PlannedFile {
  documents::SourceFile source;
  std::optional<StoredFile> stored;
  /// The values for its row.
  std::string signature;
  std::string record_fields;
  std::string outermost_source;
  FileState state;
};

enum class UpdateMode {
  /// Reads every file that has no complete, current documents, and reports every error.
  kIndex,
  /// Neither reads nor reports what an earlier call has skipped, unless it has changed.
  kRefresh,
};

/// The differences between the files under the paths of one update and the stored ones. Creating it
/// writes nothing.
class UpdatePlan {
 public:
  /// Lists the paths. Throws if one of them is missing, or appears to be an unmounted file system.
  UpdatePlan(Storage& storage, UpdatePaths paths, const UpdateOptions& options, UpdateMode mode);

  /// Whether running the plan would change the collection's files or skipped files.
  bool has_changes() const;
  /// Returns the counts of the entries that the traversal skipped, and of the unchanged documents
  /// that `files` omits.
  UpdateReport count_unlisted_entries() const;
  size_t count_unchanged_documents() const;
  void set_state(PlannedFile& file, FileState state);
  documents::ReadOptions get_read_options(const PlannedFile& file) const;

  void report_listing_errors(const documents::SkipCallback& on_skip) const;
  /// Adds a skip record for an error of this run. Returns false if the file is merely deferred.
  bool record_error(const std::filesystem::path& path, const std::exception& error);
  /// For the first transaction of the run.
  void write_sources(Writer& writer);
  /// For the last transaction, once the obsolete files are removed.
  void write_results(Writer& writer) const;

  std::optional<SourceTable> sources;
  std::optional<UpdateRoots> roots;
  /// The state that the files were compared with.
  Commit commit;
  /// Its files are moved to `files`.
  documents::Listing listing;
  std::vector<ListingError> listing_errors;
  /// The serialized options of this call, which override the stored ones.
  std::string record_fields;
  /// In traversal order. With UpdateMode::kRefresh, it omits most unchanged files.
  std::vector<PlannedFile> files;
  /// The keys point into `files`.
  std::unordered_map<std::string_view, size_t> file_indices;
  /// The total size in bytes of the files that must be read.
  size_t input_size = 0;
  /// Stored files under the roots that a first run would not index.
  StoredFiles obsolete_files;
  /// The rows of `skipped_files` under the roots, before and after the run.
  SkipRecords stored_skips;
  SkipRecords skips;
  /// New signatures for the rows of files that are not read, by index into `files`.
  std::vector<std::pair<size_t, std::string>> signature_updates;
  std::optional<documents::ExtractionTimeout> extraction_timeout;
  /// The pending files that `extraction_timeout` has kept from being read.
  size_t timed_out_count = 0;

 private:
  StoredFiles read_stored_state(Storage& storage, UpdatePaths paths, const UpdateOptions& options);
  StoredFiles read_unmatched_files(Storage& storage) const;
  void list_roots(Storage& storage, const UpdateOptions& options);
  void plan_files(StoredFiles& stored_files);
  PlannedFile plan_file(documents::SourceFile source, std::optional<StoredFile> stored,
                        std::string_view root) const;
  void apply_stored_skips();
  void find_obsolete_files(StoredFiles& stored_files);
  void plan_inner_sources();
  /// Whether `source` is inside a root whose traversal has skipped it, so that its files stay.
  bool is_retained_source(const std::string& source) const;

  UpdateMode mode_;
  std::filesystem::path base_directory_;
  std::optional<SourceFilter> filter_;
  /// If set, the files that it has matched are in neither `listing` nor `files`.
  std::optional<SignatureIndex> signature_index_;
  /// The sources that are inside a root, and are not roots themselves.
  PathSet inner_sources_;
  /// The sources to delete if no file belongs to them after the run.
  std::vector<int64_t> unused_source_keys_;
};

/// Returns the value of SkipRecord::signature for the file as it was listed.
std::string format_skip_signature(const PlannedFile& file);
/// Returns the value of SkipRecord::cause for a file whose extraction exceeded `timeout`.
std::string format_timeout_cause(std::chrono::milliseconds timeout);

}  // namespace gnomon::collection
