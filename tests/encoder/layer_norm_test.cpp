#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {
namespace {

using LayerNormKernel = KernelFixture;
GNOMON_ON_EACH_DEVICE(LayerNormKernel);

TEST_P(LayerNormKernel, MatchesReferenceWithResidual) {
  const Tolerances tolerances = {
      .cpu = {{Precision::kF32, 1e-5}},
      .cuda = {{Precision::kF32, 1e-5}, {Precision::kF16, 1e-2}, {Precision::kBF16, 8e-2}}};
  constexpr size_t kRowCount = 19;
  // The GPU kernel is instantiated for up to 384, 1024 and 4096 columns.
  for (const size_t hidden_size : {26, 384, 390, 1024, 1030, 4096}) {
    SCOPED_TRACE(fmt::format("hidden_size = {}", hidden_size));
    const LinearLayer linear = make_random_linear(48, hidden_size, 1);
    const LayerNorm norm = make_random_layer_norm(hidden_size, 3);
    const Floats input = make_random_values(kRowCount * linear.in_features, 5);
    Floats residual = make_random_values(kRowCount * hidden_size, 6);
    // With a nonzero mean, padding columns would change the variance if they were included.
    for (float& value : residual) value += 1;
    const Doubles expected = reference::compute_residual_layer_norm(linear, to_doubles(input),
                                                                    to_doubles(residual), norm);
    for_each_precision(tolerances, [&](Precision precision, double tolerance) {
      const Floats actual =
          runner->run_residual_layer_norm(precision, linear, input, residual, norm);
      EXPECT_TRUE(is_near(actual, expected, hidden_size, tolerance));
    });
  }
}

}  // namespace
}  // namespace gnomon::encoder::test
