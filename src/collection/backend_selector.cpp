#include "collection/backend_selector.h"

#include "core/errors.h"
#include "search/device_selection.h"

namespace gnomon::collection {

BackendSelector::BackendSelector(const VectorFormat& format, Device device, size_t thread_count)
    : format_(format),
      thread_count_(thread_count),
      device_(device),
      is_automatic_(device.kind == Device::Kind::kAuto) {}

SelectedBackend BackendSelector::select_backend(size_t row_count) {
  const std::scoped_lock lock(mutex_);
  const bool is_large = row_count * format_.dimension >= search::kMinGpuValueCount;
  if (!gpu_backend_ && (is_large || !is_automatic_)) {
    const Device device = device_.resolve();
    if (device.kind == Device::Kind::kCuda)
      gpu_backend_ = search::make_cuda_backend(format_.dimension, format_.metric, device.ordinal,
                                               thread_count_);
    device_ = device;
  }
  if (device_.kind == Device::Kind::kCuda) return {gpu_backend_, true};
  if (!cpu_backend_)
    cpu_backend_ = search::make_cpu_backend(format_.dimension, format_.metric, thread_count_);
  return {cpu_backend_, false};
}

void BackendSelector::run_on_selected_backend(size_t row_count,
                                              FunctionRef<void(const SelectedBackend&)> operation) {
  try {
    operation(select_backend(row_count));
    return;
  } catch (const OutOfDeviceMemory&) {
    if (!is_automatic_) throw;
    const std::scoped_lock lock(mutex_);
    device_ = {Device::Kind::kCpu};
    gpu_backend_.reset();
  }
  operation(select_backend(row_count));
}

}  // namespace gnomon::collection
