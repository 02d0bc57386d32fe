#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>

#include "devices.h"
#include "encoder/kernel_runner.h"
#include "encoder/reference_kernels.h"

namespace gnomon::encoder::test {

struct PrecisionTolerance {
  Precision precision;
  double tolerance;
};

/// The precisions to test on each device.
struct Tolerances {
  std::vector<PrecisionTolerance> cpu;
  std::vector<PrecisionTolerance> cuda;
};

/// Succeeds if every absolute error is at most `tolerance`; NaN fails. The message gives the
/// mismatch count and the position of the first mismatch, which distinguish a layout bug from
/// rounding error.
inline testing::AssertionResult is_near(const Floats& actual, const Doubles& expected,
                                        size_t column_count, double tolerance) {
  if (actual.size() != expected.size())
    return testing::AssertionFailure()
           << "size = " << actual.size() << "; expected " << expected.size();
  size_t mismatch_count = 0;
  size_t first_index = 0;
  double max_error = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double error = std::abs(actual[i] - expected[i]);
    max_error = std::fmax(max_error, error);
    if (!(error <= tolerance) && mismatch_count++ == 0) first_index = i;
  }
  if (mismatch_count == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << fmt::format(
             "{} of {} values exceed tolerance = {:g} (max_error = {:g}); the first, at row {}, "
             "column {}, is {}; expected {}",
             mismatch_count, actual.size(), tolerance, max_error, first_index / column_count,
             first_index % column_count, actual[first_index], expected[first_index]);
}

class KernelFixture : public EachDevice {
 protected:
  void SetUp() override {
    EachDevice::SetUp();
    if (IsSkipped()) return;
    runner = is_cpu() ? make_cpu_kernel_runner() : make_cuda_kernel_runner(device.ordinal);
  }

  /// Calls `body(precision, tolerance)` for each of this device's entries, and on the CPU once per
  /// instruction set.
  template <class Body>
  void for_each_precision(const Tolerances& tolerances, const Body& body) const {
    for (const PrecisionTolerance& entry : is_cpu() ? tolerances.cpu : tolerances.cuda) {
      SCOPED_TRACE(name_of(entry.precision));
      for_each_kernel([&] { body(entry.precision, entry.tolerance); });
    }
  }

  bool is_cpu() const { return device.kind == Device::Kind::kCpu; }

  std::unique_ptr<KernelRunner> runner;
};

}  // namespace gnomon::encoder::test
