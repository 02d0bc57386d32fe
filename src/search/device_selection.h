#pragma once

#include <memory>
#include <string>

#include "core/function_ref.h"
#include "search/backend.h"
#include "search/io/index_file.h"

namespace gnomon::search {

/// Under `Device::Kind::kAuto`, fewer values (rows times dimension) stay on the CPU, where one
/// query can take less than the fixed cost of a GPU search.
inline constexpr size_t kMinGpuValueCount = size_t{1} << 23;

/// An index's rows, and the device that stores and searches them.
struct ResidentSnapshot : IndexSnapshot {
  Device device = {};
  std::shared_ptr<const Backend> backend = {};
  /// Why `Device::Kind::kAuto` selected the CPU. Empty otherwise.
  std::string cpu_reason = {};
  /// Set once the GPU has been unavailable or full, so that later calls do not retry it.
  bool is_gpu_rejected = false;

  bool is_on_gpu() const { return device.kind == Device::Kind::kCuda; }
};

/// Implements the `device` option of an index. With `Device::Kind::kAuto`, an index starts on the
/// CPU, moves to the GPU once it is large enough, and moves back if GPU memory is exhausted.
class DeviceSelector {
 public:
  /// Throws InvalidArgument if `options.device` requires a GPU that is not usable.
  explicit DeviceSelector(const IndexOptions& options);

  /// Returns `contents`, whose segments must be in host memory, on the selected device.
  ResidentSnapshot create_snapshot(const IndexSnapshot& contents) const;

  /// Moves `snapshot` to the device for `row_count` rows, and applies `operation` to it. If that
  /// exhausts GPU memory, `operation` may be called again, for the original rows on the CPU.
  /// `has_gpu_input` selects the GPU at any row count, and disables that fallback.
  void run_on_selected_device(ResidentSnapshot& snapshot, size_t row_count, bool has_gpu_input,
                              FunctionRef<void(ResidentSnapshot&)> operation) const;
  void fall_back_to_cpu(ResidentSnapshot& snapshot, std::string_view reason) const;

  bool is_automatic() const { return requested_device_.kind == Device::Kind::kAuto; }
  /// Whether `snapshot` is on the CPU only for its small size, and `query_count` is large enough to
  /// amortize GPU initialization and a temporary copy of the rows.
  bool should_offload_search(const ResidentSnapshot& snapshot, size_t query_count) const;

 private:
  /// Does nothing if `snapshot` is already on `device`.
  void move_snapshot(ResidentSnapshot& snapshot, Device device) const;

  Device requested_device_;
  size_t thread_count_;
};

}  // namespace gnomon::search
