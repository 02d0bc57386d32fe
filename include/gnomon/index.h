#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gnomon/device.h"
#include "gnomon/device_matrix.h"
#include "gnomon/export.h"
#include "gnomon/matrix.h"
#include "gnomon/progress.h"

namespace gnomon {

enum class Metric {
  kCosine,  ///< The dot product of L2-normalized rows and queries. A zero vector scores 0.
  kDot,
  kL2,  ///< The squared Euclidean distance. Lower is better.
};
/// Parses "cosine", "dot" or "l2". Throws InvalidArgument otherwise.
GNOMON_API Metric parse_metric(std::string_view name);
GNOMON_API std::string_view name_of(Metric metric);

using RowId = int64_t;

struct IndexOptions {
  Metric metric = Metric::kCosine;
  Device device = {};
  /// Thread count; 0 selects default_threads().
  size_t threads = 0;
  /// The target for the mean recall of `search`, above 0. Below 1, the index also maintains the
  /// inverted lists for approximate search.
  double recall = 1;
};

struct LoadOptions {
  Device device = {};
  /// Thread count; 0 selects default_threads().
  size_t threads = 0;
  /// Replaces the saved recall target. Inverted lists that the file lacks are built by `load`.
  std::optional<double> recall = {};
};

/// Allows id i if bit `i % 8` of `bytes[i / 8]` is set. Ids outside the bitmap are excluded.
struct IdBitmap {
  std::span<const uint8_t> bytes;
};
/// The ids that a search may return: all ids, a list, or a bitmap. Unknown ids are ignored.
using Filter = std::variant<std::monostate, std::span<const RowId>, IdBitmap>;

/// Maximal marginal relevance (MMR). After the best row, each hit is the candidate that
/// maximizes
///   relevance * score - (1 - relevance) * (maximum similarity to the previous hits).
/// Under `kL2`, both terms use the negated squared distance.
struct Diversity {
  /// From 0 (maximum diversity) to 1 (ranking by score only).
  float relevance = 0.5F;
  /// The number of top-scoring rows to select from; at least k. Defaults to max(4 * k, 20).
  std::optional<size_t> candidates = {};
};

struct SearchOptions {
  /// The maximum number of hits per query; at least 1.
  size_t k = 10;
  /// Applied before the top-k selection.
  Filter filter = {};
  /// Excludes rows with a lower score. Rejected under `kL2`.
  std::optional<float> min_score = {};
  /// Excludes rows with a greater squared distance. Requires `kL2`.
  std::optional<float> max_distance = {};
  /// Enables MMR. Hits are then in selection order, and keep their query scores.
  std::optional<Diversity> diversity = {};
  /// A stop request makes the search throw Cancelled.
  std::stop_token stop = {};
  /// Reports completed queries.
  Progress on_progress = {};
  /// Replaces the index's recall target. The search is exact if either of the two is 1.
  std::optional<double> recall = {};
};

/// Search results. Without MMR, each query's hits are sorted by descending score (ascending
/// under `kL2`), and ties by ascending id.
struct Hits {
  /// The query count.
  size_t queries = 0;
  /// min(k, number of rows that pass the filter). With a threshold, the maximum of `counts`.
  size_t per_query = 0;
  /// Both are [queries, per_query], row-major.
  std::vector<RowId> ids;
  std::vector<float> scores;
  /// [queries]: the hit count of each query. It is below `per_query` only with a threshold, and the
  /// remaining entries then have id -1 and score -infinity (+infinity under `kL2`).
  std::vector<size_t> counts;

  bool operator==(const Hits&) const = default;
};

/// Requires `max_distance` under `kL2`, and otherwise `min_score`. Both are inclusive.
struct RangeSearchOptions {
  std::optional<float> min_score = {};
  /// A squared distance.
  std::optional<float> max_distance = {};
  Filter filter = {};
  /// A stop request makes the call throw Cancelled.
  std::stop_token stop = {};
  /// Reports completed queries, or in `find_duplicates` completed rows.
  Progress on_progress = {};
};

/// Range search results without padding. Each query's hits are sorted as in Hits.
struct RangeHits {
  /// [query_count + 1]: the hits of query i are at indices [offsets[i], offsets[i + 1]).
  std::vector<size_t> offsets;
  /// Both are [offsets.back()].
  std::vector<RowId> ids;
  std::vector<float> scores;

  bool operator==(const RangeHits&) const = default;
};

/// A nearest-neighbour index, exact unless it has a recall target. A score is the dot product or
/// squared distance, accumulated in double precision in a fixed order and rounded to float32, so
/// scores, and the ids of an exact search, are bitwise identical for any device, thread count,
/// batch size and k. All methods are thread-safe, and a search observes each `add` or `remove`
/// atomically.
class GNOMON_API Index {
 public:
  /// The maximum dimension.
  static constexpr size_t kMostColumns = 65536;

  /// Creates an empty index. `dimension` must be from 1 to kMostColumns.
  explicit Index(size_t dimension, const IndexOptions& options = {});
  /// Creates an index with the dimension of `vectors`, and calls `add(vectors, ids)`.
  explicit Index(MatrixView vectors, std::span<const RowId> ids = {},
                 const IndexOptions& options = {});
  explicit Index(Matrix&& vectors, std::span<const RowId> ids = {},
                 const IndexOptions& options = {});
  /// `Device::Kind::kAuto` selects the GPU that holds `vectors`.
  explicit Index(const DeviceMatrixView& vectors, std::span<const RowId> ids = {},
                 const IndexOptions& options = {});
  Index(Index&&) noexcept;
  Index& operator=(Index&&) noexcept;
  ~Index();

  /// Copies `vectors`, [row_count, dimension()], into the index. `ids` is [row_count], or empty to
  /// assign consecutive ids after the largest that the index has ever held. Throws InvalidArgument,
  /// leaving the index unchanged, for a shape mismatch, a non-finite value or a duplicate id.
  void add(MatrixView vectors, std::span<const RowId> ids = {});
  /// A CPU index takes ownership of `vectors` instead of copying them. If the call is rejected,
  /// `vectors` is unchanged.
  void add(Matrix&& vectors, std::span<const RowId> ids = {});
  /// `vectors` must be on the index's GPU. They are not transferred through host memory.
  void add(const DeviceMatrixView& vectors, std::span<const RowId> ids = {});
  /// Removes the rows with `ids`, ignoring unknown ids. Returns the number removed.
  size_t remove(std::span<const RowId> ids);

  /// Returns the top k rows per query. `queries` is [query_count, dimension()], with finite values.
  Hits search(MatrixView queries, const SearchOptions& options = {}) const;
  /// `queries` must be on the index's GPU.
  Hits search(const DeviceMatrixView& queries, const SearchOptions& options = {}) const;

  /// Returns all rows within the threshold of each query.
  RangeHits range_search(MatrixView queries, const RangeSearchOptions& options) const;
  RangeHits range_search(const DeviceMatrixView& queries, const RangeSearchOptions& options) const;
  /// Returns the connected components, with at least two rows, of the graph that has an edge
  /// between stored rows whose score is within the threshold. Each group has ascending ids, and the
  /// groups are sorted by their first id. Memory does not depend on the number of edges.
  std::vector<std::vector<RowId>> find_duplicates(const RangeSearchOptions& options) const;

  bool contains(RowId id) const;
  /// Returns the stored rows, [ids.size(), dimension()], which are normalized under `kCosine`.
  /// Throws InvalidArgument for an unknown id.
  Matrix get(std::span<const RowId> ids) const;
  /// Returns all ids, in insertion order.
  std::vector<RowId> ids() const;

  /// Atomically replaces `path` with a safetensors file that holds the index.
  void save(const std::filesystem::path& path) const;
  /// Opens a saved index. On a CPU, file contents are read on first use, and the call that reads
  /// them throws FormatError if they are corrupt or were overwritten after `load`. On a GPU, `load`
  /// reads all rows. Inverted lists are read at once.
  static Index load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Returns the row count.
  size_t size() const;
  size_t dimension() const;
  Metric metric() const;
  double recall() const;
  /// Returns the device that stores the rows. With `Device::Kind::kAuto`, an index is on the CPU
  /// until it is large enough to be faster on the GPU or receives a DeviceMatrixView, and it
  /// returns to the CPU if GPU memory is exhausted.
  Device device() const;
  /// Returns why `Device::Kind::kAuto` selected the CPU, or an empty string in any other case.
  std::string device_reason() const;

 private:
  class GNOMON_PRIVATE State;
  std::unique_ptr<State> state_;
};

}  // namespace gnomon
