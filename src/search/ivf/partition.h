#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "search/host_segment.h"
#include "search/ivf/codes.h"
#include "search/ivf/gap_limits.h"
#include "search/ivf/graph.h"
#include "search/ivf/rotation.h"
#include "search/kmeans/centroid_scorer.h"

namespace gnomon::search::ivf {

/// A row, as (index in the partition's segments) * HostSegment::kMaxRowCount + row in the segment.
using RowReference = uint32_t;
inline constexpr RowReference kUnusedSlot = UINT32_MAX;

inline size_t get_segment_index(RowReference row) { return row / HostSegment::kMaxRowCount; }
inline uint32_t get_segment_row(RowReference row) { return row % HostSegment::kMaxRowCount; }

/// The codes of some segments' rows, grouped into one inverted list per centroid. It is immutable
/// once it is built or loaded.
///
/// Its scores have one form for all metrics. For a standardized query p and row y, the score is
///   p.y - |y|^2 / 2 + row_bias.
/// Under Metric::kL2, row_bias is 0. Otherwise it is (|x|^2 - mean_squared_norm) / 2 for the row x,
/// in standardized units, which cancels the effect of |x|.
struct Partition {
  struct Parameters {
    /// Of the rows before standardization. Under an inner product, queries are scaled to match.
    double mean_squared_norm = 0;
    /// The number of rows when the partition was built.
    uint64_t row_count = 0;
    GapLimits gap_limits = {};
    /// Zero if there is no graph.
    uint32_t edge_count = 0;
  };
  // It is saved as it is, so it must have no padding.
  static_assert(sizeof(Parameters) == 20 + sizeof(GapLimits));

  Partition(size_t column_count, Metric row_metric)
      : dimension(column_count),
        metric(row_metric),
        layout(dimension),
        rotation(layout.padded_dimension) {}

  /// A partition has no lists if its codes could not prune the rows, which are then searched
  /// exactly.
  size_t get_list_count() const { return list_means.size(); }
  IndexRange get_list_slots(size_t list) const {
    return {list_offsets[list] * kBlockRowCount, list_offsets[list + 1] * kBlockRowCount};
  }
  size_t find_list(size_t slot) const {
    return std::ranges::upper_bound(list_offsets, slot / kBlockRowCount) - list_offsets.begin() - 1;
  }
  const uint8_t* get_block(size_t index) const { return &blocks[index * layout.block_size]; }
  const BlockHeader& get_block_header(size_t slot) const {
    return *reinterpret_cast<const BlockHeader*>(get_block(slot / kBlockRowCount));
  }
  /// Sizes the arrays below for `centroids`.
  void allocate_lists(size_t block_count) {
    list_offsets.resize(centroids.rows() + 1);
    list_means.resize(centroids.rows());
    list_radii.resize(centroids.rows());
    blocks = AlignedArray<uint8_t>(block_count * layout.block_size);
    rows = AlignedArray<RowReference>(block_count * kBlockRowCount);
    refinements = AlignedArray<uint8_t>(rows.size() * layout.group_count);
  }
  /// Derives `list_scales` from the blocks.
  void compute_list_scales() {
    list_scales.assign(get_list_count(), 0);
    for (size_t list = 0; list < get_list_count(); ++list) {
      if (const IndexRange slots = get_list_slots(list); slots.size() > 0)
        list_scales[list] = decode_scale(get_block_header(slots.begin).factors[0]);
    }
  }

  size_t dimension;
  Metric metric;
  CodeLayout layout;
  Rotation rotation;
  Parameters parameters;
  Standardization standardization;

  /// [list, dimension], standardized.
  Matrix centroids;
  std::optional<CentroidScorer> scorer;
  /// [list + 1]: the index of each list's first block.
  std::vector<uint32_t> list_offsets;
  /// [list]: the mean of (row's score - centroid's score), which does not depend on the query.
  std::vector<float> list_means;
  /// [list]: the root mean square of the rows' distances from the centroid, plus the centroid's
  /// quantization error.
  std::vector<float> list_radii;
  /// [list]: the scale of one row, which an outlier cannot dominate as it can the radius.
  std::vector<float> list_scales;

  /// [block, layout.block_size]
  AlignedArray<uint8_t> blocks;
  /// [slot, layout.group_count]. A block has kBlockRowCount consecutive slots.
  AlignedArray<uint8_t> refinements;
  /// [slot]
  AlignedArray<RowReference> rows;

  /// See `should_build_graph`.
  std::optional<Graph> graph;
};

/// How one search reads one of a partition's segments.
struct SegmentAccess {
  /// Null if none of the segment's rows is eligible.
  const HostSegment* segment = nullptr;
  /// Null if all of them are.
  const Bitmap* row_mask = nullptr;
  const RowId* ids = nullptr;
};

}  // namespace gnomon::search::ivf
