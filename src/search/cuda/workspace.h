#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <vector>

#include "core/object_pool.h"
#include "search/bitmap.h"
#include "search/cuda/float16_cache.h"
#include "search/cuda/kernels.h"

namespace gnomon::search::gpu {

/// The input and output buffers of one query tile, and the stream that transfers them.
struct TransferSlot {
  cuda::Stream stream;
  cuda::Event event;
  cuda::PinnedArray<uint32_t> non_finite_row{1};
  cuda::PinnedArray<float> host_queries;
  cuda::PinnedArray<uint32_t> host_indices;
  cuda::PinnedArray<Hit> host_hits;
  cuda::PinnedArray<SelectionResult> results;
  cuda::DeviceArray<float> device_queries;
  cuda::DeviceArray<Hit> device_hits;
};

/// The stream and buffers of one call. Buffers only grow, so a repeated call allocates nothing.
struct Workspace {
  struct RowMask {
    /// The host bitmap that was last uploaded to `words`.
    std::shared_ptr<const Bitmap> source;
    cuda::DeviceArray<uint64_t> words;
  };

  cuda::Stream stream;
  cuda::PinnedArray<uint32_t> non_finite_row{1};
  cuda::PinnedArray<float> host_vectors;
  cuda::PinnedArray<uint32_t> host_indices;
  std::deque<TransferSlot> transfer_slots;

  cuda::DeviceArray<float> vectors;
  cuda::DeviceArray<uint32_t> indices;
  cuda::DeviceArray<RowId> ids;
  cuda::DeviceArray<int8_t> query_codes;
  cuda::DeviceArray<QuantizedQuery> quantized_queries;
  cuda::DeviceArray<QueryState> states;
  cuda::DeviceArray<float> samples;
  cuda::DeviceArray<const float*> row_pointers;
  cuda::DeviceArray<Candidate> candidates;
  std::vector<RowMask> row_masks;  // Indexed by view.
};

/// The candidates per query of a scan.
struct alignas(8) CandidateStatistics {
  uint32_t mean_count;
  uint32_t max_count;
};

/// The GPU resources of one index. Its segments share ownership, so it outlives them.
struct Context {
  static constexpr size_t kMaxConcurrentCallCount = 4;

  explicit Context(int device_ordinal) : ordinal(device_ordinal), properties(device_ordinal) {}

  int ordinal;
  cuda::DeviceProperties properties;
  Float16Cache float16_cache;
  /// From the latest search, if it had far more candidates than CostModel expected, and otherwise
  /// zero. Sizing the next search by it avoids a retry on clustered data.
  std::atomic<CandidateStatistics> excess_candidates{};
  ObjectPool<Workspace> workspaces{
      {.max_idle_count = kMaxConcurrentCallCount, .max_leased_count = kMaxConcurrentCallCount}};
};

/// Makes the context's GPU current and acquires a workspace, for a scope. During stack unwinding it
/// synchronizes the streams, so that a released workspace has no pending work.
class WorkspaceGuard {
 public:
  explicit WorkspaceGuard(Context& context)
      : device_scope_(context.ordinal),
        workspace_(context.workspaces.acquire([] { return std::make_unique<Workspace>(); })) {}
  ~WorkspaceGuard() {
    if (std::uncaught_exceptions() == 0) return;
    std::ignore = cudaStreamSynchronize(workspace_->stream);
    for (const TransferSlot& slot : workspace_->transfer_slots)
      std::ignore = cudaStreamSynchronize(slot.stream);
  }
  Workspace* operator->() const { return workspace_.get(); }

 private:
  cuda::DeviceGuard device_scope_;
  ObjectPool<Workspace>::Lease workspace_;
};

}  // namespace gnomon::search::gpu
