#include "collection/update_backlog.h"

#include <algorithm>
#include <unordered_set>

#include "collection/file_signature.h"
#include "collection/moved_files.h"
#include "core/cancellation.h"
#include "core/parallel.h"
#include "documents/source_reader.h"
#include "documents/worker_extractor.h"

namespace gnomon::collection {
namespace {

/// Files that exceed the byte limit are examined up to this count, since a binary one costs
/// nothing.
constexpr size_t kMaxProbedFileCount = 256;
constexpr size_t kMinProbedFileSize = size_t{64} << 10;

bool is_verifiable(const PlannedFile& file) {
  return file.state == FileState::kPending && file.stored && file.stored->document_count == 1 &&
         !file.source.is_recent && file.stored->record_fields == file.record_fields &&
         has_same_version_and_size(file.stored->signature, file.signature) &&
         is_comparable_text_file(file.source.path, file.source.size);
}

bool has_stored_text(const UpdatePlan& plan, const PlannedFile& file) try {
  const std::string text = documents::read_text(file.source, plan.get_read_options(file).encoding);
  return extend_content_hash(std::nullopt, text) == file.stored->content_hash;
} catch (const Error&) {
  return false;
}

bool is_unknown_binary_file(const UpdatePlan& plan, const PlannedFile& file) try {
  if (!documents::is_binary_document(file.source.path))
    documents::open_source(file.source, plan.get_read_options(file).encoding);
  return false;
} catch (const Error& error) {
  return dynamic_cast<const BinaryFile*>(&error) != nullptr;
}

/// Its vectors are reused only while its old rows exist, and its hits are stale until then.
void retain_moved_files(UpdatePlan& plan) {
  if (plan.obsolete_files.empty()) return;
  std::unordered_set<std::string_view> deferred_files;
  for (const PlannedFile& file : plan.files) {
    if (file.state == FileState::kDeferred && !file.stored)
      deferred_files.insert(get_size_and_mtime(file.signature));
  }
  std::erase_if(plan.obsolete_files, [&](const auto& entry) {
    return deferred_files.contains(get_size_and_mtime(entry.second.signature)) &&
           has_file_changed(entry.first, "");
  });
}

}  // namespace

void verify_touched_files(UpdatePlan& plan, size_t max_size, size_t thread_count,
                          const std::stop_token& stop) {
  std::vector<size_t> indices;
  for (size_t index = 0; index < plan.files.size(); ++index) {
    const PlannedFile& file = plan.files[index];
    if (!is_verifiable(file) || file.source.size > max_size) continue;
    max_size -= file.source.size;
    indices.push_back(index);
  }
  std::vector<uint8_t> is_unchanged(indices.size());
  parallel_for(indices.size(), thread_count, [&](size_t i, size_t) {
    check_cancellation(stop);
    is_unchanged[i] = has_stored_text(plan, plan.files[indices[i]]);
  });
  for (size_t i = 0; i < indices.size(); ++i) {
    PlannedFile& file = plan.files[indices[i]];
    if (is_unchanged[i]) {
      plan.set_state(file, FileState::kUnchanged);
      plan.signature_updates.emplace_back(indices[i], file.signature);
    } else if (get_size_and_mtime(file.signature) == get_size_and_mtime(file.stored->signature)) {
      // Otherwise its hits would not be stale if it is deferred.
      plan.signature_updates.emplace_back(indices[i], kModifiedSignature);
    }
  }
}

size_t defer_excess_files(UpdatePlan& plan, const RefreshOptions& options) {
  std::vector<PlannedFile*> pending_files;
  for (PlannedFile& file : plan.files) {
    if (file.state == FileState::kPending) pending_files.push_back(&file);
  }
  // Stored files come first, since they have stale hits, and then the cheapest.
  std::ranges::stable_sort(pending_files, {}, [](const PlannedFile* file) {
    return std::pair(!file->stored, file->source.size);
  });
  const std::string timeout_cause = format_timeout_cause(options.extraction_timeout);
  size_t remaining_size = options.max_bytes, read_count = 0, probed_count = 0, deferred_count = 0;
  for (PlannedFile* file : pending_files) {
    const size_t size = file->source.size;
    const auto skip = plan.stored_skips.find(file->source.path);
    if (skip != plan.stored_skips.end() &&
        skip->second == SkipRecord{timeout_cause, format_skip_signature(*file)}) {
      plan.skips.insert(*skip);
    } else if (read_count < options.max_file_count) {
      if (size <= remaining_size) {
        remaining_size -= size;
        ++read_count;
        continue;
      }
      if (size >= kMinProbedFileSize && probed_count++ < kMaxProbedFileCount &&
          is_unknown_binary_file(plan, *file))
        continue;
    }
    plan.set_state(*file, FileState::kDeferred);
    ++deferred_count;
  }
  retain_moved_files(plan);
  return deferred_count;
}

size_t count_outdated_files(const UpdatePlan& plan) {
  // A copy that preserves mtimes, as into a read-only image, changes only the ctimes.
  const auto is_modified = [&](const PlannedFile& file) {
    if (file.state != FileState::kPending) return false;
    const auto skip = plan.stored_skips.find(file.source.path);
    const std::string_view current = get_size_and_mtime(file.signature);
    return file.stored ? get_size_and_mtime(file.stored->signature) != current
                       : skip == plan.stored_skips.end() ||
                             get_size_and_mtime(skip->second.signature) != current;
  };
  return plan.obsolete_files.size() + std::ranges::count_if(plan.files, is_modified);
}

}  // namespace gnomon::collection
