#include "encoder/cuda/hopper_fixture.h"

namespace gnomon::encoder::test {
namespace {

/// The first lengths straddle the box and tile sizes, 64 and 128. With 5 heads the others give
/// 1,565 work items, so that each of an H100's 528 consumers needs the dynamic scheduler.
std::vector<size_t> make_large_micro_batch_lengths() {
  std::vector<size_t> lengths = {63, 64, 65, 127, 128, 129, 0, 200, 300};
  for (size_t i = 0; i < 300; ++i) lengths.push_back(1 + 7 * i % 40);
  return lengths;
}

class HopperAttentionKernel : public HopperFixture {
 protected:
  static void expect_matches_reference(size_t head_dim, bool has_bias) {
    constexpr PrecisionTolerance kTolerances[] = {{Precision::kF16, 8e-3},
                                                  {Precision::kBF16, 6e-2}};
    const float bias_scale = has_bias ? std::sqrt(static_cast<float>(head_dim)) : 0;
    const AttentionInput input =
        make_random_attention_input(make_large_micro_batch_lengths(), 5, head_dim, bias_scale);
    const Doubles expected = reference::compute_attention(input);
    for (const auto [precision, tolerance] : kTolerances) {
      SCOPED_TRACE(name_of(precision));
      EXPECT_TRUE(is_near(run_cuda_attention(precision, input, gpu::kHopperQueryTileSize), expected,
                          input.hidden_size(), tolerance));
    }
  }
};
GNOMON_ON_CUDA(HopperAttentionKernel);

TEST_P(HopperAttentionKernel, MatchesReferenceWithHeadDim32) {
  expect_matches_reference(32, false);
}
TEST_P(HopperAttentionKernel, MatchesReferenceWithHeadDim32AndBias) {
  expect_matches_reference(32, true);
}
TEST_P(HopperAttentionKernel, MatchesReferenceWithHeadDim64) {
  expect_matches_reference(64, false);
}
TEST_P(HopperAttentionKernel, MatchesReferenceWithHeadDim64AndBias) {
  expect_matches_reference(64, true);
}
TEST_P(HopperAttentionKernel, MatchesReferenceWithLargeHeads) {
  expect_matches_reference(128, false);
  expect_matches_reference(256, true);
}

}  // namespace
}  // namespace gnomon::encoder::test
