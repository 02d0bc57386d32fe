// Replaces the sources of every cuda/ directory in a build without nvcc.

#include "core/errors.h"
#include "core/gpu.h"
#include "encoder/cuda/cuda_encoder.h"
#include "search/backend.h"

namespace gnomon {
namespace {

constexpr const char* kNoCudaMessage = "this build of gnomon has no CUDA back end";

}  // namespace

std::optional<std::string> get_gpu_unavailable_reason(int /*ordinal*/) { return kNoCudaMessage; }
std::vector<Gpu> list_gpus() { return {}; }
DeviceMatrix allocate_on_gpu(size_t, size_t, int) { throw Error(kNoCudaMessage); }
void copy_to_gpu(std::span<const float>, const DeviceMatrix&, size_t) {
  throw Error(kNoCudaMessage);
}

std::optional<std::string> encoder::get_cuda_unsupported_reason(const Transformer&, Precision) {
  return kNoCudaMessage;
}
std::unique_ptr<encoder::Encoder> encoder::make_cuda_encoder(const Transformer&, Precision, int,
                                                             size_t) {
  throw Error(kNoCudaMessage);
}
std::unique_ptr<search::Backend> search::make_cuda_backend(size_t, Metric, int, size_t) {
  throw Error(kNoCudaMessage);
}

}  // namespace gnomon
