#include "core/cuda/runtime.h"

#include <cudaTypedefs.h>

#include <algorithm>
#include <cstdlib>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/gpu.h"
#include "gnomon/device.h"

namespace gnomon {
namespace cuda {
namespace {

int get_device_attribute(cudaDeviceAttr attribute, int ordinal) {
  int value = 0;
  check_status(cudaDeviceGetAttribute(&value, attribute, ordinal), "get a device attribute");
  return value;
}

/// GNOMON_MAX_GPU_ARCHITECTURE=sm_80 selects the kernels of Ampere and Ada on a later GPU.
bool is_limited_to_sm_80() {
  static const bool is_limited = [] {
    const char* value = std::getenv("GNOMON_MAX_GPU_ARCHITECTURE");
    const std::string_view name = value != nullptr ? value : "";
    if (!name.empty() && name != "sm_80")
      throw_error<InvalidArgument>("GNOMON_MAX_GPU_ARCHITECTURE is '{}'; expected sm_80", name);
    return !name.empty();
  }();
  return is_limited;
}

/// The runtime API can restore neither a null context nor one that the application created.
struct DriverContextApi {
  PFN_cuCtxGetCurrent_v4000 get_current =
      reinterpret_cast<decltype(get_current)>(get_driver_entry_point("cuCtxGetCurrent"));
  PFN_cuCtxSetCurrent_v4000 set_current =
      reinterpret_cast<decltype(set_current)>(get_driver_entry_point("cuCtxSetCurrent"));
};

const DriverContextApi& get_driver_context_api() {
  static const DriverContextApi api;
  return api;
}

}  // namespace

void check_status(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  // Clear the error, or the next launch would report it again.
  std::ignore = cudaGetLastError();
  const char* hint = status == cudaErrorInitializationError
                         ? "; CUDA does not work in a child process forked after its first use"
                         : "";
  const std::string message =
      fmt::format("CUDA cannot {}: {}{}", action, cudaGetErrorString(status), hint);
  if (status == cudaErrorMemoryAllocation) throw OutOfDeviceMemory(message);
  throw Error(message);
}

void* get_driver_entry_point(const char* name) {
  void* entry_point = nullptr;
  check_status(cudaGetDriverEntryPointByVersion(name, &entry_point, 12000, cudaEnableDefault),
               "look up a driver function");
  if (entry_point == nullptr) throw_error<Error>("the CUDA driver does not export {}", name);
  return entry_point;
}

DeviceGuard::DeviceGuard(int ordinal) {
  // If this fails, cudaSetDevice fails too and reports the error.
  get_driver_context_api().get_current(&previous_context_);
  check_status(cudaSetDevice(ordinal), "set the current device");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the constructor has resolved the entry points.
DeviceGuard::~DeviceGuard() { get_driver_context_api().set_current(previous_context_); }

int get_current_ordinal() {
  int ordinal = 0;
  check_status(cudaGetDevice(&ordinal), "get the current device");
  return ordinal;
}

void release_on_device(int ordinal, FunctionRef<void()> release) noexcept {
  try {
    const DeviceGuard guard(ordinal);
    release();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

DeviceProperties::DeviceProperties(int ordinal)
    : multiprocessor_count(get_device_attribute(cudaDevAttrMultiProcessorCount, ordinal)),
      compute_capability_major(get_device_attribute(cudaDevAttrComputeCapabilityMajor, ordinal)),
      max_shared_bytes_per_block(
          get_device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal)) {
  if (!is_limited_to_sm_80()) return;
  constexpr size_t kAdaSharedBytesPerBlock = size_t{99} << 10;
  compute_capability_major = std::min(compute_capability_major, 8);
  max_shared_bytes_per_block = std::min(max_shared_bytes_per_block, kAdaSharedBytesPerBlock);
}

void* allocate_memory(size_t byte_count, bool is_pinned) {
  void* memory = nullptr;
  check_status(
      is_pinned ? cudaMallocHost(&memory, byte_count) : cudaMalloc(&memory, byte_count),
      fmt::format("allocate {} bytes of {} memory", byte_count, is_pinned ? "pinned host" : "GPU")
          .c_str());
  return memory;
}

Stream::Stream() {
  check_status(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
}

Stream::~Stream() {
  release_on_device(ordinal_, [&] { std::ignore = cudaStreamDestroy(stream_); });
}

void Stream::synchronize() const {
  check_status(cudaStreamSynchronize(stream_), "synchronize a stream");
}

void Stream::wait_for_default_stream() const { event_.order_streams(cudaStreamLegacy, stream_); }

}  // namespace cuda

std::optional<std::string> get_gpu_unavailable_reason(int ordinal) {
  constexpr int kMinComputeCapabilityMajor = 8;
  int device_count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&device_count); status != cudaSuccess) {
    std::ignore = cudaGetLastError();
    if (status != cudaErrorInsufficientDriver) return cudaGetErrorString(status);
    return fmt::format("there is no NVIDIA driver for CUDA {} or later", CUDART_VERSION / 1000);
  }
  if (ordinal < 0 || ordinal >= device_count)
    return fmt::format("device ordinal {} is out of range; this machine has {} GPU{}", ordinal,
                       device_count, device_count == 1 ? "" : "s");
  if (const int major = cuda::DeviceProperties(ordinal).compute_capability_major;
      major < kMinComputeCapabilityMajor) {
    return fmt::format("its compute capability is {}.x; expected {}.0 (Ampere) or later", major,
                       kMinComputeCapabilityMajor);
  }
  return std::nullopt;
}

std::vector<Gpu> list_gpus() {
  std::vector<Gpu> gpus;
  int device_count = 0;
  if (cudaGetDeviceCount(&device_count) != cudaSuccess) std::ignore = cudaGetLastError();
  for (int ordinal = 0; ordinal < device_count; ++ordinal) {
    cudaDeviceProp properties{};
    cuda::check_status(cudaGetDeviceProperties(&properties, ordinal), "get the device properties");
    gpus.push_back({{Device::Kind::kCuda, ordinal}, properties.name, properties.totalGlobalMem});
  }
  return gpus;
}

DeviceMatrix allocate_on_gpu(size_t row_count, size_t column_count, int ordinal) {
  const cuda::DeviceGuard guard(ordinal);
  const auto memory =
      std::make_shared<cuda::DeviceArray<float>>(std::max<size_t>(row_count * column_count, 1));
  return {{memory, memory->data()}, row_count, column_count, ordinal};
}

void copy_to_gpu(std::span<const float> values, const DeviceMatrix& matrix, size_t first_row) {
  const cuda::DeviceGuard guard(matrix.ordinal);
  cuda::check_status(
      cudaMemcpyAsync(matrix.values.get() + first_row * matrix.columns, values.data(),
                      values.size_bytes(), cudaMemcpyHostToDevice, cudaStreamPerThread),
      "copy vectors to the GPU");
  cuda::check_status(cudaStreamSynchronize(cudaStreamPerThread), "copy vectors to the GPU");
}

}  // namespace gnomon
