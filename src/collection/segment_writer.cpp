#include "collection/segment_writer.h"

#include <fcntl.h>

#include <algorithm>

#include "collection/passage_terms.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "core/files.h"
#include "search/io/index_file.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

/// Beyond this many removals in a segment, their terms are in nearly all of its buckets.
constexpr size_t kMaxAnalyzedRemovalCount = 64;
/// A segment is rewritten once 1 / kRewriteThresholdDivisor of its rows are removed.
constexpr int64_t kRewriteThresholdDivisor = 4;
/// A vector file is rewritten once that would add 1 / kVectorFileGrowthDivisor to its rows.
constexpr int64_t kVectorFileGrowthDivisor = 2;

}  // namespace

SegmentWriter::SegmentWriter(Connection& connection, const VectorFormat& format,
                             size_t thread_count, std::stop_token stop)
    : connection_(connection),
      database_(connection.database()),
      format_(format),
      thread_count_(thread_count),
      stop_(std::move(stop)) {
  for (SegmentRecord& record : read_segments(database_)) segments_.push_back({std::move(record)});
}

SegmentWriter::Segment* SegmentWriter::find_segment(RowId key) {
  const auto segment = std::ranges::upper_bound(
      segments_, key, {}, [](const Segment& candidate) { return candidate.record.keys.end; });
  return segment != segments_.end() ? &*segment : nullptr;
}

void SegmentWriter::record_new_vector(RowId key) {
  database_.run("INSERT INTO unsaved_vectors VALUES (?)", {key});
  if (Segment* segment = find_segment(key)) segment->has_new_vectors = true;
}

void SegmentWriter::record_removal(KeyRange keys, int64_t generation) {
  for (RowId key = keys.first; key < keys.end; ++key) {
    database_.run("INSERT INTO removals VALUES (?, ?)", {key, generation});
    database_.run("DELETE FROM unsaved_vectors WHERE key = ?", {key});
    Segment* segment = find_segment(key);
    if (segment == nullptr) continue;
    ++segment->record.removed_count;
    segment->removed_keys.push_back(key);
    if (segment->removed_keys.size() > kMaxAnalyzedRemovalCount) continue;
    read_passage_terms(
        connection_, {key, key + 1}, [&](RowId /*key*/, std::span<const keywords::Term> terms) {
          segment->removed_terms.insert(segment->removed_terms.end(), terms.begin(), terms.end());
        });
  }
}

void SegmentWriter::repair_vector_file(const SegmentRecord& record) {
  for (Segment& segment : segments_) {
    if (segment.record.vector_file != record.vector_file ||
        segment.record.vector_checksum != record.vector_checksum)
      continue;
    write_vector_file(segment.record);
    store_record(segment.record);
  }
}

void SegmentWriter::finish(Commit& commit) {
  for (Segment& segment : segments_) {
    const SegmentRecord& record = segment.record;
    segment.needs_rewrite = kRewriteThresholdDivisor * record.removed_count >= record.row_count ||
                            record.analyzer_version != keywords::Analyzer::get_version();
    if (segment.needs_rewrite) delete_segment(record);
  }
  std::erase_if(segments_, [](const Segment& segment) { return segment.get_live_count() == 0; });
  append_tail(commit);
  merge_small_segments();
  for (Segment& segment : segments_) {
    check_cancellation(stop_);
    if (segment.needs_rewrite) {
      rewrite_segment(segment.record);
      continue;
    }
    if (!segment.removed_keys.empty()) erase_postings(segment);
    if (should_save_vectors(segment)) {
      write_vector_file(segment.record);
      store_record(segment.record);
    }
  }
  // Last, since a rollback cannot undo it.
  for (Segment& segment : segments_) {
    if (!segment.needs_rewrite && !segment.removed_keys.empty()) erase_vectors(segment);
  }
  // Only readers within the commit history can have these rows in memory.
  database_.run("DELETE FROM removals WHERE key >= ? AND +generation <= ?",
                {commit.tail_key, commit.generation - kCommitHistorySize});
}

/// The file grows geometrically, so the total size written is linear in the number of vectors.
bool SegmentWriter::should_save_vectors(const Segment& segment) {
  if (!segment.has_new_vectors && segment.removed_keys.empty()) return false;
  const auto [first_key, end_key] = segment.record.keys;
  const int64_t unsaved_count = *database_.run(
      "SELECT count(*) FROM unsaved_vectors WHERE key >= ? AND key < ?", {first_key, end_key});
  if (unsaved_count == 0) return false;
  const int64_t pending_count = *database_.run(
      "SELECT count(*) FROM pending_passages WHERE key >= ? AND key < ?", {first_key, end_key});
  const int64_t saved_count = segment.get_live_count() - pending_count - unsaved_count;
  return pending_count == 0 ||
         unsaved_count >= std::max(kMinSegmentRowCount, saved_count / kVectorFileGrowthDivisor);
}

void SegmentWriter::append_tail(Commit& commit) {
  while (commit.next_key - commit.tail_key >= kMinSegmentRowCount) {
    auto row = database_.query(
        "SELECT count(*), max(key) FROM "
        "(SELECT key FROM passages WHERE key >= ? ORDER BY key LIMIT ?)",
        {commit.tail_key, kMaxSegmentRowCount});
    if (!row.next() || row.get_integer(0) < kMinSegmentRowCount) return;
    const KeyRange keys{commit.tail_key, row.get_integer(1) + 1};
    segments_.push_back({.record = {keys, row.get_integer(0)}, .needs_rewrite = true});
    commit.tail_key = keys.end;
  }
}

/// A rewritten segment is merged with predecessors of up to twice its size, so that there are few
/// segments and each row is rewritten a logarithmic number of times.
void SegmentWriter::merge_small_segments() {
  std::vector<Segment> merged;
  for (Segment& segment : segments_) {
    while (segment.needs_rewrite && !merged.empty()) {
      const Segment& previous = merged.back();
      if (previous.get_live_count() >= 2 * segment.get_live_count() ||
          previous.get_live_count() + segment.get_live_count() > kMaxSegmentRowCount)
        break;
      delete_segment(previous.record);
      segment.record.keys.first = previous.record.keys.first;
      segment.record.row_count += previous.get_live_count();
      merged.pop_back();
    }
    merged.push_back(std::move(segment));
  }
  segments_ = std::move(merged);
}

void SegmentWriter::erase_postings(const Segment& segment) {
  const keywords::RowTable rows = read_row_table(database_, segment.record);
  std::vector<bool> is_erased(rows.keys.size());
  for (const RowId key : segment.removed_keys) {
    const auto found = std::ranges::lower_bound(rows.keys, key);
    if (found != rows.keys.end() && *found == key) is_erased[found - rows.keys.begin()] = true;
  }
  std::vector<bool> is_affected(rows.get_bucket_count(),
                                segment.removed_keys.size() > kMaxAnalyzedRemovalCount);
  for (const keywords::Term term : segment.removed_terms)
    is_affected[rows.get_bucket_index(term)] = true;
  for (size_t index = 0; index < is_affected.size(); ++index) {
    if (!is_affected[index]) continue;
    keywords::Bucket bucket = read_bucket(database_, segment.record, index);
    if (!bucket.erase_rows(is_erased)) continue;
    database_.run("UPDATE postings SET data = ? WHERE key = ?",
                  {sqlite::Blob{bucket.serialize()},
                   get_postings_keys(segment.record).first + 1 + static_cast<RowId>(index)});
  }
}

void SegmentWriter::erase_vectors(Segment& segment) {
  SegmentRecord& record = segment.record;
  const fs::path path = get_vector_file_path(database_.path(), record.vector_file);
  const bool is_current = open_vector_file(database_.path(), record, format_, 1) != nullptr;
  record.vector_checksum.clear();
  try {
    if (is_current) record.vector_checksum = search::erase_rows(path, segment.removed_keys);
  } catch (const FileError&) {    // NOLINT(bugprone-empty-catch): the file is removed below.
  } catch (const FormatError&) {  // NOLINT(bugprone-empty-catch)
  }
  if (std::error_code error; record.vector_checksum.empty() && !fs::remove(path, error) && error)
    throw_file_error("remove", path, error);
  store_record(record);
}

void SegmentWriter::rewrite_segment(SegmentRecord& record) {
  const keywords::PostingsBuilder builder =
      build_postings(connection_, record.keys, stop_, thread_count_);
  RowId key = get_postings_keys(record).first;
  const auto insert_postings = [&](const std::string& data) {
    database_.run("INSERT INTO postings VALUES (?, ?)", {key++, sqlite::Blob{data}});
  };
  insert_postings(builder.rows().serialize());
  for (const keywords::Bucket& bucket : builder.build_buckets())
    insert_postings(bucket.serialize());
  record.row_count = std::ssize(builder.rows().keys);
  record.removed_count = 0;
  record.analyzer_version = keywords::Analyzer::get_version();
  write_vector_file(record);
  store_record(record);
  database_.run("DELETE FROM removals WHERE key >= ? AND key < ?",
                {record.keys.first, record.keys.end});
}

void SegmentWriter::write_vector_file(SegmentRecord& record) {
  database_.run("DELETE FROM unsaved_vectors WHERE key >= ? AND key < ?",
                {record.keys.first, record.keys.end});
  const auto backend = search::make_cpu_backend(format_.dimension, format_.metric, thread_count_);
  const auto segment = build_vector_segment(database_, record.keys, VectorSet::kSaved,
                                            format_.dimension, *backend, stop_);
  record.vector_file = fmt::format("{:016x}", generate_random_bits());
  record.vector_checksum.clear();
  if (!segment) return;
  const fs::path path = get_vector_file_path(database_.path(), record.vector_file);
  try {
    // Saving keeps the mode of an existing file, so the vectors are never more widely readable.
    const File placeholder(path, O_CREAT | O_EXCL | O_WRONLY, 0600);
    record.vector_checksum = search::write_index(path,
                                                 {format_.dimension,
                                                  format_.metric,
                                                  record.keys.end - 1,
                                                  {search::SegmentView::from_segment(segment)}},
                                                 thread_count_);
    LockableFile(path).copy_permissions(connection_.file().get_status());
  } catch (const FileError&) {
    // Readers build the segment from the database instead.
    std::error_code ignored;
    fs::remove(path, ignored);
  }
}

void SegmentWriter::delete_segment(const SegmentRecord& record) {
  const KeyRange postings_keys = get_postings_keys(record);
  database_.run("DELETE FROM postings WHERE key >= ? AND key < ?",
                {postings_keys.first, postings_keys.end});
  database_.run("DELETE FROM removals WHERE key >= ? AND key < ?",
                {record.keys.first, record.keys.end});
  database_.run("DELETE FROM segments WHERE first_key = ?", {record.keys.first});
}

void SegmentWriter::store_record(const SegmentRecord& record) {
  database_.run("REPLACE INTO segments VALUES (?, ?, ?, ?, ?, ?, ?)",
                {record.keys.first, record.keys.end, record.row_count, record.removed_count,
                 record.vector_file, record.vector_checksum, record.analyzer_version});
}

}  // namespace gnomon::collection
