#pragma once

#include <memory>
#include <span>

#include "search/result_handler.h"
#include "search/segment.h"

namespace gnomon::search {

/// The caller's rows or queries, in host or GPU memory.
struct VectorBatch {
  /// [row_count, dimension], row-major.
  const float* values = nullptr;
  size_t row_count = 0;
  /// The index of the first vector in the caller's input, for error messages.
  size_t first_index = 0;
  /// If not null, it keeps `values` alive, and they have been through `preprocess_vector`.
  std::shared_ptr<const void> owner = nullptr;
  /// If set, it replaces `values`.
  std::optional<DeviceMatrixView> device_view = {};

  VectorBatch slice(size_t offset, size_t count, size_t dimension) const {
    VectorBatch batch = *this;
    if (batch.device_view) {
      // Indexed by DeviceMatrixView::Type.
      constexpr ptrdiff_t kElementBytes[] = {4, 2, 2, 8};
      DeviceMatrixView& view = *batch.device_view;
      view.data =
          static_cast<const char*>(view.data) + static_cast<ptrdiff_t>(offset) * view.row_step *
                                                    kElementBytes[static_cast<int>(view.type)];
    } else {
      batch.values += offset * dimension;
    }
    batch.row_count = count;
    batch.first_index += offset;
    return batch;
  }
};

/// The device-specific half of an index: it builds segments and searches them. Thread-safe.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual size_t get_max_segment_row_count() const = 0;
  /// The k of a range search's first pass. A back end whose cost grows with k, even if the
  /// threshold leaves few hits, returns a small one.
  virtual size_t get_initial_range_k() const { return SIZE_MAX; }
  /// Builds one segment from the rows of `sources`, which may be on any device, followed by
  /// `new_rows`.
  virtual std::shared_ptr<const Segment> build_segment(std::span<const SegmentView> sources,
                                                       const VectorBatch& new_rows,
                                                       std::span<const RowId> new_ids) const = 0;
  /// The segments of `views` must be on this back end's device. `queries` are validated even if
  /// `views` is empty.
  virtual void search(const SegmentViews& views, const VectorBatch& queries,
                      ResultHandler& results) const = 0;
};

std::unique_ptr<Backend> make_cpu_backend(size_t dimension, Metric metric, size_t thread_count);
std::unique_ptr<Backend> make_cuda_backend(size_t dimension, Metric metric, int ordinal,
                                           size_t thread_count);

}  // namespace gnomon::search
