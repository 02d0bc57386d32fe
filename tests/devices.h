#pragma once

#include <gtest/gtest.h>

#include "gnomon/device.h"
#include "gnomon/error.h"
#include "instruction_sets.h"

namespace gnomon {

/// Runs a test on the CPU and on the GPU. The GPU case is skipped if no GPU is usable.
class EachDevice : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      device = Device::parse(GetParam()).resolve();
    } catch (const InvalidArgument& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// Runs `body` once for each instruction set on the CPU, or once on the GPU.
  template <class Body>
  void for_each_kernel(const Body& body) const {
    device.kind == Device::Kind::kCpu ? for_each_instruction_set(body) : body();
  }

  Device device;
};

#define GNOMON_ON_EACH_DEVICE(suite)                                  \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values("cpu", "cuda"), \
                           [](const auto& test_info) { return std::string(test_info.param); })

}  // namespace gnomon
