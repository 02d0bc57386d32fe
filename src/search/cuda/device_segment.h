#pragma once

#include "search/backend.h"
#include "search/cuda/workspace.h"

namespace gnomon::search::gpu {

/// A segment whose f32 rows and quantized vectors are stored only in GPU memory.
class DeviceSegment final : public Segment {
 public:
  /// See Backend::build_segment.
  DeviceSegment(std::shared_ptr<Context> context, size_t dimension, Metric metric,
                std::span<const SegmentView> sources, const VectorBatch& new_rows,
                std::span<const RowId> new_ids);
  ~DeviceSegment() override { context_->float16_cache.erase(vectors_); }

  std::span<const RowId> ids() const override { return ids_; }
  void gather_rows(std::span<const uint32_t> rows, float* output) const override;
  const QuantizedVectorsView& get_quantized_vectors() const { return vectors_; }
  /// See Float16Cache::try_get.
  std::shared_ptr<const Float16Codes> try_get_float16_codes(const cuda::Stream& stream) const {
    return context_->float16_cache.try_get(vectors_, stream);
  }

 private:
  /// Each writes this segment's rows, starting at `first_row`.
  void store_batch(const WorkspaceGuard& workspace, size_t first_row, const VectorBatch& batch,
                   bool should_normalize);
  void store_view(const WorkspaceGuard& workspace, size_t first_row, const SegmentView& view);
  void store_rows(const WorkspaceGuard& workspace, size_t first_row, size_t row_count,
                  PreprocessParams params);
  DeviceMatrixView get_matrix_view() const;

  std::shared_ptr<Context> context_;
  std::vector<RowId> ids_;
  cuda::DeviceArray<char> memory_;
  QuantizedVectorsView vectors_{};
};

}  // namespace gnomon::search::gpu
