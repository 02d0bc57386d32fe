#include "search/cuda/device_segment.h"

#include <algorithm>

#include "search/inner_product.h"

namespace gnomon::search::gpu {
namespace {

/// Chunk sizes for transfers between host and device.
constexpr size_t kStagingValueCount = size_t{4} << 20;
constexpr size_t kStagingIdCount = size_t{1} << 20;

}  // namespace

DeviceSegment::DeviceSegment(std::shared_ptr<Context> context, size_t dimension, Metric metric,
                             std::span<const SegmentView> sources, const VectorBatch& new_rows,
                             std::span<const RowId> new_ids)
    : Segment(count_rows(sources) + new_rows.row_count, dimension, metric),
      context_(std::move(context)),
      ids_(list_ids(sources)) {
  ids_.insert(ids_.end(), new_ids.begin(), new_ids.end());
  const WorkspaceGuard workspace(*context_);
  vectors_.rows = {nullptr, static_cast<uint32_t>(size()), static_cast<int>(dimension)};
  vectors_.metric = metric;
  vectors_.code_type = CodeType::kInt8;
  vectors_.code_bytes = get_code_bytes(dimension, CodeType::kInt8);
  vectors_.block_count = ceil_div(size(), kBlockRowCount);
  // All arrays share one allocation. The first pass computes its size, and the second sets the
  // pointers.
  size_t byte_count = 0;
  const auto suballocate = [&]<class T>(T*& array, size_t count) {
    if (memory_.data() != nullptr) array = reinterpret_cast<T*>(memory_.data() + byte_count);
    byte_count += round_up(count * sizeof(T), 256);
  };
  for (int pass = 0; pass < 2; ++pass, memory_.reserve(std::exchange(byte_count, 0))) {
    const size_t padded_row_count = size_t{vectors_.block_count} * kBlockRowCount;
    suballocate(vectors_.rows.values, size() * PaddedRows::get_stride(dimension));
    suballocate(vectors_.position_to_row, padded_row_count);
    suballocate(vectors_.centroid_dots, padded_row_count);
    suballocate(vectors_.codes, padded_row_count * vectors_.code_bytes);
    suballocate(vectors_.block_factors, vectors_.block_count);
    suballocate(vectors_.centroid, PaddedRows::get_id_offset(dimension));
    suballocate(vectors_.norms, 1);
  }

  size_t first_row = 0;
  for (const SegmentView& view : sources)
    store_view(workspace, std::exchange(first_row, first_row + view.row_count), view);
  store_batch(workspace, first_row, new_rows, metric == Metric::kCosine && !new_rows.owner);
  QuantizationScratch scratch;
  quantize_vectors(vectors_, scratch, workspace->stream);
  workspace->stream.synchronize();
}

DeviceMatrixView DeviceSegment::get_matrix_view() const {
  return {.data = vectors_.rows.values,
          .rows = size(),
          .columns = dimension(),
          .row_step = static_cast<ptrdiff_t>(PaddedRows::get_stride(dimension()))};
}

void DeviceSegment::store_rows(const WorkspaceGuard& workspace, size_t first_row, size_t row_count,
                               PreprocessParams params) {
  params.output = {vectors_.rows[first_row], static_cast<uint32_t>(row_count),
                   vectors_.rows.dimension};
  params.ids = workspace->stream.upload(ids().subspan(first_row, row_count), workspace->ids);
  *(params.non_finite_row = workspace->non_finite_row.data()) = kInvalidRow;
  preprocess_vectors(params, workspace->stream);
  workspace->stream.synchronize();
}

void DeviceSegment::store_batch(const WorkspaceGuard& workspace, size_t first_row,
                                const VectorBatch& batch, bool should_normalize) {
  if (batch.device_view) workspace->stream.wait_for_default_stream();
  const size_t chunk_size =
      batch.device_view ? kStagingIdCount : ceil_div(kStagingValueCount, dimension());
  for (size_t offset = 0; offset < batch.row_count; offset += chunk_size) {
    const VectorBatch chunk =
        batch.slice(offset, std::min(chunk_size, batch.row_count - offset), dimension());
    PreprocessParams params{};
    params.input = chunk.device_view
                       ? *chunk.device_view
                       : DeviceMatrixView{
                             workspace->stream.upload({chunk.values, chunk.row_count * dimension()},
                                                      workspace->vectors),
                             chunk.row_count, dimension()};
    params.should_normalize = should_normalize;
    store_rows(workspace, first_row + offset, chunk.row_count, params);
    if (*workspace->non_finite_row.data() != kInvalidRow)
      throw_non_finite("row", chunk.first_index + *workspace->non_finite_row.data());
  }
}

void DeviceSegment::store_view(const WorkspaceGuard& workspace, size_t first_row,
                               const SegmentView& view) {
  const std::vector<uint32_t> rows = view.list_rows();
  const auto* device_segment = dynamic_cast<const DeviceSegment*>(view.segment.get());
  if (device_segment == nullptr) {
    Matrix host_rows(rows.size(), dimension());
    view.segment->gather_rows(rows, host_rows.values().data());
    return store_batch(workspace, first_row, {host_rows.values().data(), rows.size()}, false);
  }
  for (size_t offset = 0; offset < rows.size(); offset += kStagingIdCount) {
    const auto chunk =
        std::span(rows).subspan(offset, std::min(kStagingIdCount, rows.size() - offset));
    PreprocessParams params{};
    params.input = device_segment->get_matrix_view();
    params.input_rows = workspace->stream.upload(chunk, workspace->indices);
    store_rows(workspace, first_row + offset, chunk.size(), params);
  }
}

void DeviceSegment::gather_rows(std::span<const uint32_t> rows, float* output) const {
  const WorkspaceGuard workspace(*context_);
  const size_t stride = PaddedRows::get_stride(dimension());
  const size_t chunk_size = ceil_div(kStagingValueCount, stride);
  for (size_t offset = 0; offset < rows.size(); offset += chunk_size) {
    const auto chunk = rows.subspan(offset, std::min(chunk_size, rows.size() - offset));
    const PaddedRows staging{workspace->host_vectors.reserve(chunk.size() * stride),
                             static_cast<uint32_t>(chunk.size()), vectors_.rows.dimension};
    // Uses only pinned memory, so that rows can be read back from a full GPU.
    std::ranges::copy(chunk, workspace->host_indices.reserve(chunk.size()));
    preprocess_vectors({get_matrix_view(), workspace->host_indices.data(), staging, false, nullptr,
                        nullptr, workspace->non_finite_row.data()},
                       workspace->stream);
    workspace->stream.synchronize();
    for (size_t i = 0; i < chunk.size(); ++i) output = std::copy_n(staging[i], dimension(), output);
  }
}

}  // namespace gnomon::search::gpu
