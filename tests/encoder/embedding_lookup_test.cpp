#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {
namespace {

EmbeddingInput make_random_embedding_input(size_t hidden_size, size_t type_count) {
  constexpr size_t kVocabularySize = 23;
  constexpr size_t kMaxSequenceLength = 20;
  EmbeddingInput input;
  input.sequence_lengths = {3, 0, kMaxSequenceLength, 1, 7};
  for (size_t i = 0; i < count_tokens(input.sequence_lengths); ++i) {
    input.token_ids.push_back(static_cast<int32_t>((7 * i + 1) % kVocabularySize));
    input.type_ids.push_back(static_cast<int32_t>(type_count == 0 ? 0 : i / 3 % type_count));
  }
  input.token_table = make_random_values(kVocabularySize * hidden_size, 1);
  input.type_table = make_random_values(type_count * hidden_size, 2);
  input.position_table = make_random_values(kMaxSequenceLength * hidden_size, 3);
  input.norm = make_random_layer_norm(hidden_size, 4);
  return input;
}

using EmbeddingLookupKernel = KernelFixture;
GNOMON_ON_EACH_DEVICE(EmbeddingLookupKernel);

TEST_P(EmbeddingLookupKernel, MatchesReferenceWithAndWithoutTokenTypes) {
  const Tolerances tolerances = {
      .cpu = {{Precision::kF32, 1e-5}},
      .cuda = {{Precision::kF32, 1e-5}, {Precision::kF16, 4e-3}, {Precision::kBF16, 3e-2}}};
  for (const size_t hidden_size : {26, 384, 768, 1030}) {
    for (const size_t type_count : {0, 2}) {
      SCOPED_TRACE(fmt::format("hidden_size = {}, type_count = {}", hidden_size, type_count));
      const EmbeddingInput input = make_random_embedding_input(hidden_size, type_count);
      const Doubles expected = reference::compute_embeddings(input);
      for_each_precision(tolerances, [&](Precision precision, double tolerance) {
        EXPECT_TRUE(is_near(runner->run_embedding_lookup(precision, input), expected, hidden_size,
                            tolerance));
      });
    }
  }
}

}  // namespace
}  // namespace gnomon::encoder::test
