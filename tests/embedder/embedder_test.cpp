#include "gnomon/embedder.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>

#include "gnomon/error.h"
#include "gnomon/reranker.h"

namespace gnomon {
namespace {

constexpr std::array<std::string_view, 2> kTexts = {"A cat sat.", "Rain fell on the whole city."};

class EngineTest : public testing::TestWithParam<Engine> {
 protected:
  const Embedder embedder{"Xenova/all-MiniLM-L6-v2", {.engine = GetParam()}};
};

TEST_P(EngineTest, AllInputTypesGiveTheSameVectors) {
  const Matrix expected = embedder.embed(kTexts);
  const BatchEncoder encoder(*embedder.tokenizer());
  EXPECT_EQ(embedder.embed(kTexts, encoder), expected);
  EXPECT_EQ(embedder.embed(encoder.encode(kTexts)), expected);
  const std::vector<float> actual = embedder.embed_ids(embedder.tokenizer()->encode(kTexts[1]));
  EXPECT_TRUE(std::ranges::equal(actual, expected.row(1),
                                 [](float a, float b) { return std::abs(a - b) < 1e-6; }));
}

TEST_P(EngineTest, RejectsBatchWithInconsistentShape) {
  EXPECT_THROW(embedder.embed(EncodedBatch{2, 3, {1, 2, 3}, {}, {}}), InvalidArgument);
  constexpr size_t kOffsets[] = {0, 1};
  EXPECT_THROW(embedder.embed(TokenBatch{{}, {}, kOffsets, {}}), InvalidArgument);
}

TEST_P(EngineTest, ChecksCancellationBeforeAndBetweenMicroBatches) {
  const std::vector<std::string_view> texts(2000, kTexts[1]);
  std::stop_source stop_source;
  size_t last_completed_count = 0;
  const EmbedOptions options{.stop = stop_source.get_token(),
                             .on_progress = [&](size_t completed_count, size_t) {
                               last_completed_count = completed_count;
                               if (completed_count > 0) stop_source.request_stop();
                             }};
  EXPECT_THROW(embedder.embed(texts, options), Cancelled);
  EXPECT_LT(last_completed_count, texts.size());
  EXPECT_THROW(embedder.embed(kTexts, options), Cancelled);
}

INSTANTIATE_TEST_SUITE_P(Embedder, EngineTest, testing::Values(Engine::kNative, Engine::kOnnx));

TEST(Pool, SkipsMaskedTokens) {
  const Matrix hidden_states({1, 2, 3, 4, 5, 6, 70, 80}, 4, 2);
  EXPECT_EQ(pool(hidden_states, 2, std::array{1, 1, 1, 0}, {.normalize = false}),
            Matrix({2, 3, 5, 6}, 2, 2));
  EXPECT_THROW(pool(hidden_states, 3), InvalidArgument);
}

TEST(Reranker, RanksTheRelevantTextFirst) {
  EXPECT_EQ(Reranker(std::string(kDefaultReranker)).rank("What was the weather?", kTexts)[0].index,
            1);
}

}  // namespace
}  // namespace gnomon
