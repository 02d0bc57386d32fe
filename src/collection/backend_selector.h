#pragma once

#include <memory>
#include <mutex>

#include "collection/segments.h"
#include "core/function_ref.h"
#include "search/backend.h"

namespace gnomon::collection {

struct SelectedBackend {
  std::shared_ptr<const search::Backend> backend;
  bool is_on_gpu;
};

/// Implements the `device` option for vector search. As for an Index, `Device::Kind::kAuto` starts
/// on the CPU, moves to the GPU once there are enough rows, and moves back for good if GPU memory
/// is exhausted. Safe to call from many threads.
class BackendSelector {
 public:
  BackendSelector(const VectorFormat& format, Device device, size_t thread_count);

  /// If `operation` exhausts GPU memory, it may be called again, with the CPU's back end.
  void run_on_selected_backend(size_t row_count,
                               FunctionRef<void(const SelectedBackend&)> operation);

 private:
  SelectedBackend select_backend(size_t row_count);

  VectorFormat format_;
  size_t thread_count_;
  /// kAuto becomes kCuda, or kCpu once the GPU has been unavailable or full.
  Device device_;
  bool is_automatic_;
  std::mutex mutex_;
  std::shared_ptr<const search::Backend> cpu_backend_;
  /// Created on first use, since starting a GPU is slow.
  std::shared_ptr<const search::Backend> gpu_backend_;
};

}  // namespace gnomon::collection
