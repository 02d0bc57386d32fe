#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "collection/connection.h"
#include "collection/key_set.h"
#include "keywords/postings.h"
#include "search/backend.h"

/// A segment is the vector index and the keyword index of the passages in one key range. Both are
/// caches of the tables `vectors` and `passages`. The vectors of a saved segment are in a file
/// beside the database, and its postings are in the table `postings`.
namespace gnomon::collection {

/// Bounds the time to rewrite a segment, and to update its checksums after a removal.
inline constexpr int64_t kMaxSegmentRowCount = 1 << 15;
/// Fewer passages than this stay in the tail, which each reader indexes in memory.
inline constexpr int64_t kMinSegmentRowCount = 1 << 10;

struct VectorFormat {
  size_t dimension;
  Metric metric;
};

/// A row of `segments`.
struct SegmentRecord {
  KeyRange keys;
  /// Includes the removed rows.
  int64_t row_count = 0;
  int64_t removed_count = 0;
  /// A random suffix of the file name. It identifies the segment, and is empty for the tail.
  std::string vector_file = {};
  /// Binds the file to this database state. Empty if there is no file, because it could not be
  /// written or would have no rows.
  std::string vector_checksum = {};
  int64_t analyzer_version = 0;
};
/// In key order.
std::vector<SegmentRecord> read_segments(sqlite::Database& database);

std::filesystem::path get_vector_file_path(const std::filesystem::path& database_path,
                                           std::string_view vector_file);
struct VectorFilePath {
  std::filesystem::path database_path;
  std::string name;
};
/// The inverse of `get_vector_file_path`. It also accepts the path of a partly written file.
std::optional<VectorFilePath> parse_vector_file_path(const std::filesystem::path& path);
/// Returns null if the file is missing or corrupt, or belongs to another state of the database.
std::shared_ptr<const search::Segment> open_vector_file(const std::filesystem::path& database_path,
                                                        const SegmentRecord& record,
                                                        const VectorFormat& format,
                                                        size_t thread_count);

/// A segment's keys in `postings`: its row table, then its buckets.
KeyRange get_postings_keys(const SegmentRecord& record);
keywords::RowTable read_row_table(sqlite::Database& database, const SegmentRecord& record);
keywords::Bucket read_bucket(sqlite::Database& database, const SegmentRecord& record,
                             size_t bucket_index);

/// Copies a stored vector. Throws if its size is not that of `output`.
void copy_vector(const sqlite::Database& database, std::string_view blob, std::span<float> output);

/// The vectors whose keys are not in `unsaved_vectors`, or those whose keys are.
enum class VectorSet { kSaved, kUnsaved };

/// These index the current passages in `keys`. The first returns null if `set` has none of them.
std::shared_ptr<const search::Segment> build_vector_segment(sqlite::Database& database,
                                                            KeyRange keys, VectorSet set,
                                                            size_t dimension,
                                                            const search::Backend& backend,
                                                            const std::stop_token& stop);
keywords::PostingsBuilder build_postings(Connection& connection, KeyRange keys,
                                         const std::stop_token& stop, size_t thread_count = 1);

}  // namespace gnomon::collection
