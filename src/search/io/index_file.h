#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "gnomon/error.h"
#include "search/segment.h"

/// Index serialization. docs/search.md specifies the file format.
namespace gnomon::search {

namespace ivf {
class IvfIndex;
}

/// The state of an index at one point in time.
struct IndexSnapshot {
  size_t dimension;
  Metric metric;
  /// The maximum of -1 and every id ever added, including removed ones.
  RowId largest_id = -1;
  SegmentViews views = {};
  /// The header checksum of the file that `read_index` read. It covers every id and row.
  std::string checksum = {};
  double recall = 1;
  /// Null if every search is exact.
  std::shared_ptr<const ivf::IvfIndex> ivf_index = {};
};

/// A checksum mismatch, short read or I/O error in the index file at `path`.
class CorruptIndexError : public FormatError {
 public:
  CorruptIndexError(const std::string& message, std::filesystem::path index_path)
      : FormatError(message), path(std::move(index_path)) {}

  std::filesystem::path path;
};

/// Returns the header checksum.
std::string write_index(const std::filesystem::path& path, const IndexSnapshot& snapshot,
                        size_t thread_count);
/// Reads the header, the segment table and any IvfIndex. Other data is read and verified on first
/// use. `recall` replaces the saved target.
IndexSnapshot read_index(const std::filesystem::path& path, size_t thread_count,
                         std::optional<double> recall = std::nullopt);

/// Zeroes, in place and durably, the f32 values, quantized codes and correction factors of `ids`,
/// and returns the new header checksum. The ids remain, with zero vectors; unknown ids are skipped.
/// Throws CorruptIndexError, before any write, if data that it would rehash is corrupt. A crash can
/// leave the file corrupt. The caller must exclude other writers. A segment loaded earlier keeps
/// serving its other rows if its `ids()` and `get_quantized_vectors()` have been called.
std::string erase_rows(const std::filesystem::path& path, std::span<const RowId> ids);

}  // namespace gnomon::search
