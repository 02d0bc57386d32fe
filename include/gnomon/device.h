#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/export.h"

namespace gnomon {

/// A compute device. `kAuto` resolves to the GPU at `ordinal` if it is usable, and else to the CPU.
struct GNOMON_API Device {
  enum class Kind { kAuto, kCpu, kCuda };

  Kind kind = Kind::kAuto;
  /// The CUDA device index.
  int ordinal = 0;

  /// Parses "auto", "cpu", "cuda" or "cuda:N". Throws InvalidArgument otherwise.
  static Device parse(std::string_view name);
  /// Returns "auto", "cpu" or "cuda:N".
  std::string name() const;
  /// Returns a `kCpu` or `kCuda` device. Throws InvalidArgument if `kind` is `kCuda` and that GPU
  /// is not usable.
  Device resolve() const;
  /// Returns the CPU if `kind` is `kAuto` and a job of `core_seconds` of CPU time, divided among
  /// `thread_count` threads (0 selects default_threads()), is too short to amortize GPU
  /// initialization. Otherwise returns this device.
  Device for_job(double core_seconds, size_t thread_count) const;
};

struct Gpu {
  Device device;
  std::string name;
  size_t memory_bytes;
};
/// Returns the GPUs that are visible to CUDA, including unsupported ones.
GNOMON_API std::vector<Gpu> list_gpus();

/// Returns the thread count that `threads = 0` selects: the number of cores in the process's
/// affinity mask, capped by its cgroup CPU quota.
GNOMON_API size_t default_threads();

/// Returns the name of the instruction set that the CPU kernels use, such as "AVX2".
GNOMON_API std::string_view instruction_set();

}  // namespace gnomon
