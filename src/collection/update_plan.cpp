#include "collection/update_plan.h"

#include <algorithm>

#include "collection/file_signature.h"
#include "collection/record_fields.h"
#include "core/errors.h"
#include "core/files.h"
#include "documents/record_extractor.h"
#include "documents/worker_extractor.h"
#include "formats/record_reader.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTimeoutCausePrefix = "unreadable: left for index, since extraction ";

bool has_record_format(const fs::path& path) {
  return get_record_format(path) != TextReader::Format::kAuto;
}

/// A recorded mount point is an ordinary directory once any of its files exists without a mount.
void unregister_replaced_mounts(const StoredFiles& stored_files, bool allow_empty,
                                SourceTable& sources) {
  if (!sources.has_unmounted_directories()) return;
  for (const auto& [path, file] : stored_files) {
    const auto mount_point = sources.find_unmounted_ancestor(path);
    if (mount_point && (allow_empty || !is_file_missing(path)))
      sources.unregister_mount(*mount_point);
  }
}

/// Returns only the options that affect the file, so that a change of another does not read it.
std::string select_record_fields(const UpdatePlan& plan, const documents::SourceFile& source,
                                 const std::optional<StoredFile>& stored) {
  const bool has_stored_fields =
      stored && stored->document_count > 0 && stored->record_fields != kUnknownRecordFields;
  std::string serialized = merge_record_fields(
      plan.record_fields,
      has_stored_fields ? stored->record_fields
                        : plan.sources->inherit_record_fields(source.path, source.is_explicit));
  if (serialized.empty() || has_record_format(source.path)) return serialized;
  if (documents::is_binary_document(source.path)) return "";
  return serialize_record_fields({.encoding = parse_record_fields(serialized).encoding});
}

void validate_record_fields(std::span<const PlannedFile> files) {
  documents::RecordFieldValidator validator;
  for (const PlannedFile& file : files)
    validator.add_file(file.source, parse_record_fields(file.record_fields));
  validator.finish();
}

void visit_listing_error(const ListingError& entry, const documents::SkipCallback& visit) try {
  std::rethrow_exception(entry.error);
} catch (const Error& error) {
  visit(entry.path, error);
}

}  // namespace

std::string format_skip_signature(const PlannedFile& file) {
  return file.source.is_recent ? ""
                               : format_signature(file.source, true) + ' ' + file.record_fields;
}

std::string format_timeout_cause(std::chrono::milliseconds timeout) {
  return fmt::format("{}takes over {} ms", kTimeoutCausePrefix, timeout.count());
}

UpdatePlan::UpdatePlan(Storage& storage, UpdatePaths paths, const UpdateOptions& options,
                       UpdateMode mode)
    : record_fields(serialize_record_fields({.id_field = options.id_field,
                                             .text_fields = options.text_fields,
                                             .encoding = options.encoding})),
      mode_(mode) {
  if (options.encoding) validate_encoding(*options.encoding);
  StoredFiles stored_files = read_stored_state(storage, paths, options);
  unregister_replaced_mounts(stored_files, options.allow_empty, *sources);
  list_roots(storage, options);
  if (signature_index_) stored_files = read_unmatched_files(storage);
  roots->check_missing_roots(*sources, stored_files, listing_errors);
  roots->check_empty_roots(*sources, stored_files, listing,
                           signature_index_ ? signature_index_->list_matched_roots() : PathSet(),
                           listing_errors);
  plan_files(stored_files);
  if (RecordFields(options.id_field, options.text_fields).is_specified())
    validate_record_fields(files);
  find_obsolete_files(stored_files);
  plan_inner_sources();
  for (const ListingError& entry : listing_errors)
    visit_listing_error(entry, std::bind_front(&UpdatePlan::record_error, this));
  apply_stored_skips();
  if (input_size > 0) documents::wait_for_stable_timestamps(listing);
}

StoredFiles UpdatePlan::read_stored_state(Storage& storage, UpdatePaths paths,
                                          const UpdateOptions& options) {
  StoredFiles stored_files;
  storage.read([&](Connection& connection) {
    commit = read_last_commit(connection.database());
    base_directory_ = connection.get_path_codec().base_directory();
    sources.emplace(connection);
    roots.emplace(storage.path(), *sources, paths, options.allow_empty);
    filter_.emplace(connection, *sources, roots->existing, options);
    // A project collection must also lose the files that no source covers.
    const bool reads_all_files = roots->is_remembered && roots->project_directory;
    const PathSet directories = reads_all_files ? PathSet{"/"} : roots->all;
    const bool uses_index = mode_ == UpdateMode::kRefresh && record_fields.empty() &&
                            !sources->has_unmounted_directories();
    for (const std::string& directory : directories) {
      if (find_outermost(directories, directory) != directory) continue;
      if (!uses_index) read_stored_files(connection, directory, stored_files);
      read_skip_records(connection, directory, stored_skips);
    }
    if (uses_index) signature_index_.emplace(connection, roots->all, stored_skips);
  });
  for (const auto& [path, source] : sources->get_sources()) {
    if (!roots->all.contains(path) && !find_outermost(roots->all, path).empty())
      inner_sources_.insert(path);
  }
  return stored_files;
}

/// This is a later transaction than that of `commit`, but a plan runs only if that is still the
/// last.
StoredFiles UpdatePlan::read_unmatched_files(Storage& storage) const {
  StoredFiles stored_files;
  storage.read([&](Connection& connection) {
    stored_files = signature_index_->read_unmatched_files(connection);
  });
  if (!roots->project_directory) {
    std::erase_if(stored_files, [&](const auto& entry) {
      return find_outermost(roots->all, entry.first).empty();
    });
  }
  return stored_files;
}

void UpdatePlan::list_roots(Storage& storage, const UpdateOptions& options) {
  listing = documents::list_files(
      roots->existing, {.is_excluded =
                            [&](const fs::path& path) {
                              return storage.owns_file(path) || is_side_file_of_collection(path);
                            },
                        .on_error =
                            [&](const fs::path& path, const std::exception&) {
                              listing_errors.push_back({path, std::current_exception()});
                            },
                        .filter = std::bind_front(&SourceFilter::find_skip_cause, &*filter_),
                        .is_unchanged =
                            [&](std::string_view path, const struct stat& status) {
                              return signature_index_ && signature_index_->match_file(path, status);
                            },
                        .skips_argument_errors = roots->is_remembered,
                        .thread_count = storage.thread_count(),
                        .stop = options.stop});
  for (const auto& [path, cause] : listing.skipped_entries) {
    if (!roots->all.contains(path) && !is_retained_source(path))
      skips.try_emplace(path, SkipRecord{format_skip_cause(cause)});
  }
}

void UpdatePlan::plan_files(StoredFiles& stored_files) {
  // A root inside a skipped entry owns its files, which the outer root's traversal does not reach.
  PathSet skipped_paths;
  if (roots->existing.size() > 1) {
    for (const auto& entry : listing.skipped_entries) skipped_paths.insert(entry.path);
  }
  files.reserve(listing.files.size());
  file_indices.reserve(listing.files.size());
  for (documents::SourceFile& source : listing.files) {
    const std::string& path = source.path.native();
    auto stored = stored_files.extract(path);
    std::string_view root =
        roots->all.size() == 1 ? *roots->all.begin() : find_outermost(roots->all, path);
    if (const size_t size = find_innermost(skipped_paths, path).size(); size > 0) {
      const std::string_view inner_root = find_outermost(roots->all, path, size);
      if (!inner_root.empty()) root = inner_root;
    }
    files.push_back(plan_file(std::move(source),
                              stored ? std::optional(std::move(stored.mapped())) : std::nullopt,
                              root));
    file_indices[files.back().source.path.native()] = files.size() - 1;
    if (files.back().state == FileState::kPending) input_size += files.back().source.size;
  }
  listing.files.clear();
}

PlannedFile UpdatePlan::plan_file(documents::SourceFile source, std::optional<StoredFile> stored,
                                  std::string_view root) const {
  std::string file_fields = select_record_fields(*this, source, stored);
  std::string signature = format_signature(source, true);
  const bool is_unchanged = stored && !source.is_recent && stored->signature == signature &&
                            stored->record_fields == file_fields;
  const std::string_view owner = sources->find_path(stored ? stored->source : std::nullopt);
  if (!owner.empty() && owner != root && is_within(root, owner)) root = owner;
  return {std::move(source),    std::move(stored),
          std::move(signature), std::move(file_fields),
          std::string(root),    is_unchanged ? FileState::kUnchanged : FileState::kPending};
}

bool UpdatePlan::is_retained_source(const std::string& source) const {
  return inner_sources_.contains(source) && !listing.directories.contains(source) &&
         !filter_->rejects_source(source);
}

void UpdatePlan::find_obsolete_files(StoredFiles& stored_files) {
  PathSet unreadable_paths;
  for (const ListingError& entry : listing_errors) unreadable_paths.insert(entry.path);
  for (auto& [path, file] : stored_files) {
    if (!find_outermost(unreadable_paths, path).empty()) continue;
    if (const auto mount_point = sources->find_unmounted_ancestor(path)) {
      unreadable_paths.insert(*mount_point);
      listing_errors.push_back(
          {*mount_point, std::make_exception_ptr(FileError(
                             mount_point->native() + " is not mounted; its documents are retained",
                             std::make_error_code(std::errc::no_such_device)))});
      continue;
    }
    // A hidden or ignored path that an earlier run listed explicitly is retained while it exists.
    if (!is_retained_source(std::string(sources->find_path(file.source))) || is_file_missing(path))
      obsolete_files.emplace(path, std::move(file));
  }
}

void UpdatePlan::plan_inner_sources() {
  for (const std::string& path : inner_sources_) {
    const Source& source = *sources->find_source(path);
    const bool is_superseded = listing.directories.contains(path) || file_indices.contains(path) ||
                               obsolete_files.contains(path) ||
                               !get_subtree(obsolete_files, path).empty();
    if (filter_->rejects_source(path) || !find_status(path) ||
        (is_superseded && !source.globs && source.record_fields.empty())) {
      unused_source_keys_.push_back(source.key);
    } else if (is_retained_source(path)) {
      const auto records = get_subtree(stored_skips, path);
      skips.insert(records.begin(), records.end());
    }
  }
  // A refresh keeps a missing source, which a checkout or an editor may be about to create again.
  if (mode_ == UpdateMode::kRefresh) return;
  for (const fs::path& path : roots->missing)
    unused_source_keys_.push_back(sources->find_source(path)->key);
}

void UpdatePlan::apply_stored_skips() {
  std::vector<PlannedFile*> skipped_files;
  for (const auto& [path, record] : stored_skips) {
    const auto index = record.signature.empty() ? file_indices.end() : file_indices.find(path);
    if (index == file_indices.end()) continue;
    PlannedFile& file = files[index->second];
    if (record.signature != format_skip_signature(file)) continue;
    // An unchanged file has a record if only a part of it was read.
    if (file.state == FileState::kUnchanged) {
      skips[path] = record;
    } else if (mode_ == UpdateMode::kRefresh && !record.cause.starts_with(kTimeoutCausePrefix)) {
      set_state(file, file.stored ? FileState::kUnchanged : FileState::kDeferred);
      skipped_files.push_back(&file);
    }
  }
  if (skipped_files.empty()) return;
  // A change of any file of records may release an id that a rejected record has.
  const bool has_changed_records = std::ranges::any_of(files,
                                                       [](const PlannedFile& file) {
                                                         return file.state == FileState::kPending &&
                                                                has_record_format(file.source.path);
                                                       }) ||
                                   std::ranges::any_of(obsolete_files, [](const auto& entry) {
                                     return has_record_format(entry.first);
                                   });
  for (PlannedFile* file : skipped_files) {
    // Only a rejected id leaves a file with a row and a skip record, but no documents.
    if (has_changed_records && file->stored &&
        (has_record_format(file->source.path) || file->stored->document_count == 0)) {
      set_state(*file, FileState::kPending);
    } else {
      skips[file->source.path] = stored_skips.at(file->source.path);
    }
  }
}

void UpdatePlan::set_state(PlannedFile& file, FileState state) {
  if (file.state == FileState::kPending) input_size -= file.source.size;
  if (state == FileState::kPending) {
    input_size += file.source.size;
    skips.erase(file.source.path);
  }
  file.state = state;
}

bool UpdatePlan::has_changes() const {
  return !obsolete_files.empty() || !signature_updates.empty() || skips != stored_skips ||
         std::ranges::any_of(
             files, [](const PlannedFile& file) { return file.state == FileState::kPending; });
}

UpdateReport UpdatePlan::count_unlisted_entries() const {
  return {.unchanged = signature_index_ ? signature_index_->count_matched_files() : 0,
          .hidden = listing.hidden_count,
          .ignored = listing.ignored_count,
          .symlinks = listing.symlink_count};
}

size_t UpdatePlan::count_unchanged_documents() const {
  size_t count = 0;
  for (const PlannedFile& file : files) {
    if (file.state == FileState::kUnchanged) count += file.stored->document_count;
  }
  return count;
}

documents::ReadOptions UpdatePlan::get_read_options(const PlannedFile& file) const {
  documents::ReadOptions options = parse_record_fields(file.record_fields);
  options.timeout = extraction_timeout;
  return options;
}

void UpdatePlan::report_listing_errors(const documents::SkipCallback& on_skip) const {
  for (const ListingError& entry : listing_errors) {
    if (mode_ == UpdateMode::kIndex || !stored_skips.contains(entry.path))
      visit_listing_error(entry, on_skip);
  }
}

bool UpdatePlan::record_error(const fs::path& path, const std::exception& error) {
  const auto index = file_indices.find(path.native());
  SkipRecord record{format_skip_cause(path, error, base_directory_),
                    index != file_indices.end() ? format_skip_signature(files[index->second]) : ""};
  if (const auto* timeout = dynamic_cast<const documents::ExtractionTimedOut*>(&error)) {
    ++timed_out_count;
    record.cause = format_timeout_cause(extraction_timeout->duration);
    if (timeout->has_started) skips[path] = std::move(record);
    return false;
  }
  if (const auto* file_error = dynamic_cast<const FileError*>(&error)) {
    // The file was deleted after it was listed.
    if (index != file_indices.end() && is_file_missing(path)) return true;
    // Any other I/O error can end without a change of the file's signature.
    if (file_error->code() != std::errc::permission_denied) record.signature.clear();
  }
  skips.try_emplace(path, std::move(record));
  return true;
}

void UpdatePlan::write_sources(Writer& writer) {
  sources->store_roots(writer, roots->existing, listing.mount_points, record_fields);
  filter_->write_changes(writer.connection());
}

void UpdatePlan::write_results(Writer& writer) const {
  sqlite::Database& database = writer.database();
  write_skip_records(writer.connection(), stored_skips, skips);
  for (const auto& [index, signature] : signature_updates) {
    // Another writer may have invalidated the file.
    database.run("UPDATE files SET signature = ? WHERE key = ? AND signature = ?",
                 {signature, files[index].stored->key, files[index].stored->signature});
  }
  for (const int64_t key : unused_source_keys_) {
    database.run(
        "DELETE FROM sources WHERE key = ?1 AND NOT EXISTS (SELECT 1 FROM files WHERE source = ?1)",
        {key});
  }
}

}  // namespace gnomon::collection
