// Compares every token's hidden state with the CPU engine's in f32. The token counts select each
// GEMM and attention kernel, and the fused layer.

#include "encoder/cuda/cuda_encoder.h"

#include <numeric>
#include <random>

#include "encoder/cpu/cpu_encoder.h"
#include "encoder/cpu/output_head.h"
#include "encoder/cuda/hopper_fixture.h"
#include "encoder/cuda/random_transformer.h"

namespace gnomon::encoder::test {
namespace {

/// The lengths straddle the fragment and tile sizes.
const std::vector<size_t> kEncoderTestLengths = {9, 0, 1, 17, 63, 65, 128, 129, 330};

struct RandomSequences {
  /// Repeats the first `length_count` test lengths, with the same ids each time.
  RandomSequences(size_t length_count, size_t repeat_count) {
    for (size_t repeat = 0; repeat < repeat_count; ++repeat) {
      std::mt19937 generator(1);
      for (const size_t length : std::span(kEncoderTestLengths).first(length_count)) {
        for (size_t i = 0; i < length; ++i)
          ids.push_back(static_cast<TokenId>(generator() % RandomTransformer::kVocabularySize));
        offsets.push_back(ids.size());
      }
    }
  }

  TokenBatch get_batch() const { return {ids, {}, offsets, {}}; }

  std::vector<TokenId> ids;
  std::vector<size_t> offsets = {0};
};

Floats compute_hidden_states(const Encoder& encoder, const RandomSequences& sequences) {
  Floats states(sequences.ids.size() * encoder.get_hidden_size(), NAN);
  encoder.encode(sequences.get_batch(), {.modes = {}}, states.data(), [](size_t) {});
  return states;
}

class CudaEncoderTest : public EachDevice {
 protected:
  void expect_matches_cpu(const Transformer& model) const {
    constexpr PrecisionTolerance kTolerances[] = {
        {Precision::kF16, 0.04}, {Precision::kBF16, 0.4}, {Precision::kF32, 1e-4}};
    const size_t all = kEncoderTestLengths.size();
    const Floats reference =
        compute_hidden_states(*make_cpu_encoder(model, Precision::kF32, 4), {all, 1});
    for (const auto [precision, tolerance] : kTolerances) {
      const auto encoder = make_cuda_encoder(model, precision, device.ordinal, 4);
      for (const auto& [length_count, repeat_count] :
           {std::pair<size_t, size_t>{3, 1}, {5, 1}, {all, 1}, {all, 6}, {all, 34}}) {
        SCOPED_TRACE(fmt::format("{}, {} lengths, {} repeats", name_of(precision), length_count,
                                 repeat_count));
        const Floats actual = compute_hidden_states(*encoder, {length_count, repeat_count});
        Doubles expected;
        while (expected.size() < actual.size())
          expected.insert(expected.end(), reference.data(),
                          reference.data() + actual.size() / repeat_count);
        EXPECT_TRUE(is_near(actual, expected, model.get_output_size(), tolerance));
      }
    }
    expect_fp8_matches(model, reference);
  }
  void expect_fp8_matches(const Transformer& model, const Floats& reference) const {
    if (cuda::DeviceProperties(device.ordinal).compute_capability_major != 9) {
      EXPECT_THROW(make_cuda_encoder(model, Precision::kFp8, device.ordinal, 4), InvalidArgument);
      return;
    }
    const auto encoder = make_cuda_encoder(model, Precision::kFp8, device.ordinal, 4);
    const size_t all = kEncoderTestLengths.size();
    const Floats states = compute_hidden_states(*encoder, {all, 1});
    const size_t size = model.get_output_size();
    double min_cosine = 1;
    double mean_cosine = 0;
    for (size_t offset = 0; offset < states.size(); offset += size) {
      const auto multiply = [&](const Floats& first, const Floats& second) {
        return std::inner_product(&first[offset], &first[offset] + size, &second[offset], 0.0);
      };
      const double cosine = multiply(states, reference) /
                            std::sqrt(multiply(states, states) * multiply(reference, reference));
      min_cosine = std::min(cosine, min_cosine);
      mean_cosine += cosine * static_cast<double>(size) / static_cast<double>(states.size());
    }
    EXPECT_GE(min_cosine, 0.97);
    EXPECT_GE(mean_cosine, 0.995);
    for (const auto& [length_count, repeat_count] : {std::pair<size_t, size_t>{3, 1}, {all, 34}}) {
      const Floats actual = compute_hidden_states(*encoder, {length_count, repeat_count});
      const size_t period = actual.size() / repeat_count;
      for (size_t offset = 0; offset < actual.size(); offset += period)
        ASSERT_TRUE(std::equal(&actual[offset], &actual[offset] + period, states.begin()))
            << "fp8 depends on the batch at offset " << offset;
    }
  }
  void expect_matches_cpu(const ModelShape& shape) const {
    expect_matches_cpu(RandomTransformer(shape).model);
  }
};
GNOMON_ON_CUDA(CudaEncoderTest);

using enum ModelFamily;

TEST_P(CudaEncoderTest, BertWithPaddedSizes) { expect_matches_cpu({kBert, 78, 3, 3, 26, 200}); }
TEST_P(CudaEncoderTest, BertWithFusedLayers) { expect_matches_cpu({kBert, 384, 12, 12, 32, 256}); }
TEST_P(CudaEncoderTest, ModernBertWithFusedLayers) {
  expect_matches_cpu({kModernBert, 384, 12, 12, 32, 256, 64});
}
TEST_P(CudaEncoderTest, ModernBertWithHeadDim64) {
  expect_matches_cpu({kModernBert, 256, 4, 4, 64, 300, 21});
}
TEST_P(CudaEncoderTest, QwenWithHeadDim128) {
  expect_matches_cpu({kQwen, 256, 4, 2, 128, 1600, 100});
}
TEST_P(CudaEncoderTest, QwenWithPaddedHeads) { expect_matches_cpu({kQwen, 100, 6, 2, 40, 90, 5}); }
TEST_P(CudaEncoderTest, GemmaWithHeadDim256) {
  expect_matches_cpu({kGemma, 256, 3, 1, 256, 256, 70});
}
TEST_P(CudaEncoderTest, PerLayerInputsWithHeadDim512) {
  expect_matches_cpu({kGemmaWithPerLayerInputs, 96, 2, 1, 512, 128, 70});
}

TEST_P(CudaEncoderTest, DynamicRopeScalingDependsOnEachSequence) {
  RandomTransformer random({kQwen, 64, 2, 2, 32, 64});
  for (LayerWeights& layer : random.model.layers)
    layer.config.attention.rope.dynamic_scaling = {1000, 2, 64};
  expect_matches_cpu(random.model);
}

TEST_P(CudaEncoderTest, ActivationsAboveTheRangeOfF16NeedNoRerun) {
  RandomTransformer random({kGemma, 128, 1, 1, 128, 128});
  random.model.embedding_scale = 1e5;
  for (LayerWeights& layer : random.model.layers) {
    layer.feed_forward.up_proj = {random.make_linear(128, 128, 500),
                                  random.make_linear(128, 128, 500)};
    layer.attention.norms.after_branch = random.make_norm(128, 1e5);
    layer.feed_forward.norms.after_branch = random.make_norm(128, 1e5);
  }
  expect_matches_cpu(random.model);
  const RandomSequences sequences(kEncoderTestLengths.size(), 1);
  const auto compute_states = [&](Precision precision) {
    return compute_hidden_states(*make_cuda_encoder(random.model, precision, device.ordinal, 1),
                                 sequences);
  };
  // A rerun would give the values of f32.
  const Floats f16_states = compute_states(Precision::kF16);
  const Floats f32_states = compute_states(Precision::kF32);
  for (size_t offset = 0; offset < f16_states.size(); offset += 128) {
    const Floats row(&f32_states[offset], &f32_states[offset] + 128);
    ASSERT_FALSE(
        is_near({&f16_states[offset], &f16_states[offset] + 128}, to_doubles(row), 128, 1e-4));
  }
}

TEST_P(CudaEncoderTest, OutputLayersMatchTheCpu) {
  RandomTransformer random({kBert, 70, 2, 2, 35, 64});
  const OutputConfig config{
      {PoolingMode::kFirst, PoolingMode::kMean},
      {DenseLayer{random.make_linear(300, 140), encoder::Activation::kTanh, true,
                  random.make_linear(300, 140)},
       random.make_norm(300),
       DenseLayer{random.make_linear(300, 300), encoder::Activation::kSigmoid, true},
       NormalizeLayer{}, DenseLayer{random.make_linear(9, 300)}},
      {true, 7, true}};
  const Pooling pooling{config.pooling_modes};
  const auto encoder = make_cuda_encoder(random.model, Precision::kF32, device.ordinal, 1);
  const auto& gpu_encoder = dynamic_cast<const GpuEncoder&>(*encoder);
  const auto layers = gpu_encoder.upload_output_layers(config);
  for (const size_t repeat_count : {1, 700}) {
    const RandomSequences sequences(4, repeat_count);
    Matrix pooled(4 * repeat_count, 140);
    encoder->encode(sequences.get_batch(), pooling, pooled.values().data(), [](size_t) {});
    Floats expected(pooled.rows() * 7);
    cpu::OutputHead(config, 140).apply(pooled, expected.data(), 1);
    Floats actual(expected.size());
    gpu_encoder.encode_and_postprocess(
        sequences.get_batch(), {pooling, layers.get(), config.options, {actual.data(), false}},
        [](size_t) {});
    EXPECT_TRUE(is_near(actual, to_doubles(expected), 7, 1e-5));
  }
}

}  // namespace
}  // namespace gnomon::encoder::test
