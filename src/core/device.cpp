#include "gnomon/device.h"

#include <sched.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <thread>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/gpu.h"
#include "core/parallel.h"

namespace gnomon {
namespace {

size_t count_usable_cores() {
  cpu_set_t affinity;
  size_t core_count = sched_getaffinity(0, sizeof affinity, &affinity) == 0
                          ? static_cast<size_t>(CPU_COUNT(&affinity))
                          : std::thread::hardware_concurrency();
  // A container sees all CPUs of the host, but is throttled to its cgroup quota.
  size_t quota = 0;
  size_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    core_count = std::min(core_count, ceil_div(quota, period));
  }
  return std::max<size_t>(core_count, 1);
}

}  // namespace

Device Device::parse(std::string_view name) {
  if (name == "auto") return {Kind::kAuto};
  if (name == "cpu") return {Kind::kCpu};
  if (name == "cuda") return {Kind::kCuda};
  constexpr std::string_view kOrdinalPrefix = "cuda:";
  if (name.starts_with(kOrdinalPrefix)) {
    int ordinal = -1;
    const char* end = name.data() + name.size();
    if (std::from_chars(name.data() + kOrdinalPrefix.size(), end, ordinal).ptr == end &&
        ordinal >= 0) {
      return {Kind::kCuda, ordinal};
    }
  }
  throw_error<InvalidArgument>("device is {:?}, but must be one of: auto, cpu, cuda, cuda:N", name);
}

std::string Device::name() const {
  if (kind == Kind::kCuda) return fmt::format("cuda:{}", ordinal);
  return kind == Kind::kCpu ? "cpu" : "auto";
}

Device Device::resolve() const {
  if (kind == Kind::kCpu) return {Kind::kCpu};
  const auto reason = get_gpu_unavailable_reason(ordinal);
  if (reason && kind == Kind::kCuda)
    throw_error<InvalidArgument>("cannot use {}: {}", name(), *reason);
  return reason ? Device{Kind::kCpu} : Device{Kind::kCuda, ordinal};
}

Device Device::for_job(double core_seconds, size_t threads) const {
  constexpr double kGpuStartupSeconds = 2;
  return kind == Kind::kAuto &&
                 core_seconds <
                     kGpuStartupSeconds * static_cast<double>(resolve_thread_count(threads))
             ? Device{Kind::kCpu}
             : *this;
}

size_t default_threads() {
  static const size_t core_count = count_usable_cores();
  return core_count;
}

}  // namespace gnomon
