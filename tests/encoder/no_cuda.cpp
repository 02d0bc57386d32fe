// Replaces the sources of tests/encoder/cuda/ in a build without nvcc.

#include "encoder/kernel_runner.h"
#include "gnomon/error.h"

namespace gnomon::encoder::test {

std::unique_ptr<KernelRunner> make_cuda_kernel_runner(int /*ordinal*/) {
  throw Error("this build of gnomon has no CUDA back end");
}

}  // namespace gnomon::encoder::test
