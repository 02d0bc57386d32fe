// On the GPU, f16 and bf16 select the tensor core kernel, and f32 the generic kernel.
// cuda/hopper_attention_test.cpp covers Hopper's kernel.

#include <algorithm>

#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {
namespace {

class AttentionKernel : public KernelFixture {
 protected:
  void expect_matches_reference(const AttentionInput& input) {
    const Tolerances tolerances = {
        .cpu = {{Precision::kF32, 5e-6}, {Precision::kInt16, 1e-3}, {Precision::kBF16, 3e-2}},
        .cuda = {{Precision::kF32, 1e-5}, {Precision::kF16, 5e-3}, {Precision::kBF16, 4e-2}}};
    SCOPED_TRACE(fmt::format("token_count = {}, head_dim = {}, has_bias = {}",
                             count_tokens(input.sequence_lengths), input.head_dim,
                             !input.bias.empty()));
    const Doubles expected = reference::compute_attention(input);
    for_each_precision(tolerances, [&](Precision precision, double tolerance) {
      EXPECT_TRUE(is_near(runner->run_attention(precision, input), expected, input.hidden_size(),
                          tolerance));
    });
  }

  /// The lengths straddle the fragment and tile sizes, 16 and 64. They also give the GPU more query
  /// tiles than blocks.
  void expect_micro_batch_matches_reference(size_t head_count, size_t head_dim) {
    const std::vector<size_t> lengths = {17, 1, 130, 0, 2, 64, 15, 65, 16, 3, 63, 33, 49, 5};
    for (const float bias_scale : {0.0F, std::sqrt(static_cast<float>(head_dim))})
      expect_matches_reference(
          make_random_attention_input(lengths, head_count, head_dim, bias_scale));
  }
};
GNOMON_ON_EACH_DEVICE(AttentionKernel);

TEST_P(AttentionKernel, MatchesReferenceForOneSequenceAndHead) {
  for (const size_t length : {100, 1, 7, 16, 31, 33, 48}) {
    for (const size_t head_dim : {64, 1, 26, 32, 80})
      expect_matches_reference(
          make_random_attention_input({length}, 1, head_dim, length % 2 == 0 ? 0 : 1));
  }
}

TEST_P(AttentionKernel, MatchesReferenceForVariableLengthsWithHeadDim32) {
  expect_micro_batch_matches_reference(5, 32);
}

TEST_P(AttentionKernel, MatchesReferenceForVariableLengthsWithHeadDim64) {
  expect_micro_batch_matches_reference(3, 64);
}

TEST_P(AttentionKernel, MatchesReferenceForVariableLengthsWithOtherHeadDims) {
  expect_micro_batch_matches_reference(3, 13);
  expect_micro_batch_matches_reference(1, 256);
}

TEST_P(AttentionKernel, IsUnaffectedByNanInThePreviousCall) {
  const Tolerances tolerances = {
      .cpu = {{Precision::kF32, 3e-2}, {Precision::kInt16, 3e-2}, {Precision::kBF16, 3e-2}},
      .cuda = {{Precision::kF32, 3e-2}, {Precision::kF16, 3e-2}, {Precision::kBF16, 3e-2}}};
  AttentionInput nan_input = make_random_attention_input({70}, 1, 70, 0);
  std::ranges::fill(nan_input.qkv, NAN);
  const AttentionInput input = make_random_attention_input({9}, 1, 13, 1);
  const Doubles expected = reference::compute_attention(input);
  for_each_precision(tolerances, [&](Precision precision, double tolerance) {
    EXPECT_TRUE(std::isnan(runner->run_attention(precision, nan_input).back()));
    EXPECT_TRUE(
        is_near(runner->run_attention(precision, input), expected, input.hidden_size(), tolerance));
  });
}

// CPU only: the GPU stores K in 16 bits, which rounds away the differences between these keys.
TEST(Attention, DistinguishesKeysWithALargeCommonOffset) {
  constexpr size_t kLength = 40;
  constexpr size_t kHeadDim = 32;
  AttentionInput input = make_random_attention_input({kLength}, 1, kHeadDim, 0);
  for (size_t key = 0; key < kLength; ++key) {
    for (size_t i = 0; i < kHeadDim; ++i) input.qkv[(3 * key + 1) * kHeadDim + i] += 64;
  }
  const Doubles expected = reference::compute_attention(input);
  const auto runner = make_cpu_kernel_runner();
  for_each_instruction_set([&] {
    for (const Precision precision : {Precision::kInt16, Precision::kBF16})
      EXPECT_TRUE(is_near(runner->run_attention(precision, input), expected, kHeadDim, 3e-2));
  });
}

}  // namespace
}  // namespace gnomon::encoder::test
