#pragma once

#include <optional>

#include "encoder/cuda/device_inputs.h"
#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {

/// For kernels with no CPU counterpart. Skips the test unless the GPU is Hopper.
class HopperFixture : public EachDevice {
 protected:
  void SetUp() override {
    EachDevice::SetUp();
    if (IsSkipped()) return;
    const int major = cuda::DeviceProperties(device.ordinal).compute_capability_major;
    if (major != 9) GTEST_SKIP() << "compute capability = " << major << ".x; expected 9.0";
    guard_.emplace(device.ordinal);
  }

 private:
  std::optional<cuda::DeviceGuard> guard_;
};

#define GNOMON_ON_CUDA(suite)                                  \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values("cuda"), \
                           [](const auto& test) { return std::string(test.param); })

}  // namespace gnomon::encoder::test
