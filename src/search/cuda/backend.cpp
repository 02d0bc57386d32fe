#include "search/backend.h"

#include "core/errors.h"
#include "search/cuda/device_segment.h"
#include "search/cuda/search.h"

namespace gnomon::search {
namespace {

/// Larger segments need fewer kernel launches per search. A row position must fit in 28 bits.
constexpr size_t kMaxDeviceSegmentRowCount = size_t{1} << 25;

class CudaBackend final : public Backend {
 public:
  CudaBackend(size_t dimension, Metric metric, int ordinal, size_t thread_count)
      : context_(std::make_shared<gpu::Context>(ordinal)),
        dimension_(dimension),
        metric_(metric),
        thread_count_(thread_count) {}

  size_t get_max_segment_row_count() const override { return kMaxDeviceSegmentRowCount; }
  size_t get_initial_range_k() const override { return 256; }

  std::shared_ptr<const Segment> build_segment(std::span<const SegmentView> sources,
                                               const VectorBatch& new_rows,
                                               std::span<const RowId> new_ids) const override {
    validate_device_pointer(new_rows);
    const auto build = [&] {
      return std::make_shared<gpu::DeviceSegment>(context_, dimension_, metric_, sources, new_rows,
                                                  new_ids);
    };
    try {
      return build();
    } catch (const OutOfDeviceMemory&) {
      if (!context_->float16_cache.clear()) throw;
    }
    return build();
  }

  void search(const SegmentViews& views, const VectorBatch& queries,
              ResultHandler& results) const override {
    validate_device_pointer(queries);
    gpu::search(*context_, {views, queries, dimension_, metric_, thread_count_, results});
  }

 private:
  /// An illegal address in a kernel is a sticky error: it invalidates the process's CUDA context.
  void validate_device_pointer(const VectorBatch& vectors) const {
    if (!vectors.device_view || vectors.row_count == 0) return;
    const cuda::DeviceGuard scope(context_->ordinal);
    cudaPointerAttributes attributes{};
    cuda::check_status(cudaPointerGetAttributes(&attributes, vectors.device_view->data),
                       "get pointer attributes");
    if (attributes.type != cudaMemoryTypeManaged &&
        (attributes.type != cudaMemoryTypeDevice || attributes.device != context_->ordinal)) {
      throw_error<InvalidArgument>(
          "the data pointer {} is neither managed memory nor memory of the index's device, cuda:{}",
          vectors.device_view->data, context_->ordinal);
    }
  }

  std::shared_ptr<gpu::Context> context_;
  size_t dimension_;
  Metric metric_;
  size_t thread_count_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(size_t dimension, Metric metric, int ordinal,
                                           size_t thread_count) {
  return std::make_unique<CudaBackend>(dimension, metric, ordinal, thread_count);
}

}  // namespace gnomon::search
