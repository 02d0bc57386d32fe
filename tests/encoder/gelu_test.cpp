#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {
namespace {

using GeluKernel = KernelFixture;
GNOMON_ON_EACH_DEVICE(GeluKernel);

TEST_P(GeluKernel, MatchesTheErfForm) {
  // CUDA's normcdff is accurate to 5 ulp, and is multiplied by an input of up to 10.24.
  const Tolerances tolerances = {.cpu = {{Precision::kF32, 5e-7}},
                                 .cuda = {{Precision::kF32, 4e-6}}};
  Floats input(4096);
  for (size_t i = 0; i < input.size(); ++i) input[i] = (static_cast<float>(i) - 2048) / 200;
  const Doubles expected = reference::compute_gelu(to_doubles(input));
  for_each_precision(tolerances, [&](Precision /*precision*/, double tolerance) {
    EXPECT_TRUE(is_near(runner->run_gelu(input), expected, input.size(), tolerance));
  });
}

// Results for negative inputs are small, so rounding them to f16 cannot hide an approximation
// error.
TEST_P(GeluKernel, MatchesTheErfFormForNegativeInputs) {
  const Tolerances tolerances = {.cpu = {{Precision::kF32, 1e-6}},
                                 .cuda = {{Precision::kF16, 1.5e-4}}};
  constexpr size_t kSize = 64;
  Floats input(kSize);
  Floats weights(kSize * kSize);
  for (size_t i = 0; i < kSize; ++i) {
    input[i] = static_cast<float>(i) / -4;
    weights[i * kSize + i] = 1;
  }
  const LinearLayer identity{kSize, kSize, weights, Floats(kSize)};
  const Doubles expected = reference::compute_gelu(to_doubles(input));
  for_each_precision(tolerances, [&](Precision precision, double tolerance) {
    const Floats actual = runner->run_linear(precision, identity, input, Activation::kGelu);
    EXPECT_TRUE(is_near(actual, expected, kSize, tolerance));
  });
}

TEST_P(GeluKernel, MatchesReferenceAsGemmEpilogue) {
  const Tolerances tolerances = {
      .cpu = {{Precision::kF32, 1e-5}},
      .cuda = {{Precision::kF32, 1e-5}, {Precision::kF16, 8e-3}, {Precision::kBF16, 5e-2}}};
  const LinearLayer linear = make_random_linear(48, 250, 1);
  const Floats input = make_random_values(64 * linear.in_features, 3);
  const Doubles expected =
      reference::compute_gelu(reference::compute_linear(linear, to_doubles(input)));
  for_each_precision(tolerances, [&](Precision precision, double tolerance) {
    const Floats actual = runner->run_linear(precision, linear, input, Activation::kGelu);
    EXPECT_TRUE(is_near(actual, expected, linear.out_features, tolerance));
  });
}

}  // namespace
}  // namespace gnomon::encoder::test
