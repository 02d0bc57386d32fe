#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {
namespace {

using PoolingKernel = KernelFixture;
GNOMON_ON_EACH_DEVICE(PoolingKernel);

TEST_P(PoolingKernel, MatchesReferenceInEachMode) {
  const Tolerances tolerances = {.cpu = {{Precision::kF32, 1e-5}},
                                 .cuda = {{Precision::kF32, 1e-5}}};
  const std::vector<PoolingMode> modes = {PoolingMode::kFirst,        PoolingMode::kMax,
                                          PoolingMode::kMean,         PoolingMode::kMeanSqrtLength,
                                          PoolingMode::kWeightedMean, PoolingMode::kLast};
  const std::vector<size_t> sequence_lengths = {5, 0, 130, 1, 3, 4, 64};
  for (const size_t hidden_size : {26, 300}) {
    const Floats hidden_states =
        make_random_values(count_tokens(sequence_lengths) * hidden_size, 1);
    for (const size_t prompt_length : {0, 3}) {
      SCOPED_TRACE(fmt::format("hidden_size = {}, prompt_length = {}", hidden_size, prompt_length));
      const Pooling pooling{modes, prompt_length};
      const Doubles expected =
          reference::compute_pooling(pooling, sequence_lengths, hidden_states, hidden_size);
      for_each_precision(tolerances, [&](Precision precision, double tolerance) {
        const Floats actual =
            runner->run_pooling(precision, pooling, sequence_lengths, hidden_states, hidden_size);
        EXPECT_TRUE(is_near(actual, expected, hidden_size, tolerance));
      });
    }
  }
}

}  // namespace
}  // namespace gnomon::encoder::test
