// Tests of the C++ API. The parity tests against the reference libraries are in Python.

#include "gnomon/tokenizer.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <thread>

#include "gnomon/batch_encoder.h"
#include "gnomon/embedder.h"
#include "gnomon/error.h"

namespace gnomon {
namespace {

using Ids = std::vector<TokenId>;

/// The id of each byte is its value, and "ab" is 256.
Tokenizer make_byte_fallback_tokenizer() {
  BpeDefinition definition{
      .vocabulary = {{"ab", 256}}, .merges = {{"a", "b"}}, .byte_fallback = true};
  for (TokenId byte = 0; byte < 256; ++byte) {
    definition.vocabulary.emplace_back(
        byte == 'a' || byte == 'b' ? fmt::format("{:c}", byte) : fmt::format("<0x{:02X}>", byte),
        byte);
  }
  return Tokenizer(definition);
}

const Tokenizer& get_gpt2() {
  static const Tokenizer tokenizer("openai-community/gpt2");
  return tokenizer;
}

std::string generate_random_bytes(unsigned seed) {
  std::mt19937 generator(seed);
  std::string bytes(generator() % 200, '\0');
  for (char& byte : bytes) byte = static_cast<char>(generator() % 3 == 0 ? ' ' : generator());
  return bytes;
}

TEST(Tokenizer, InMemoryBpeEncodesInvalidUtf8AsReplacementCharacter) {
  const Tokenizer tokenizer = make_byte_fallback_tokenizer();
  EXPECT_EQ(tokenizer.encode("abaé"), (Ids{256, 'a', 0xC3, 0xA9}));
  EXPECT_EQ(tokenizer.encode("\xFF"), tokenizer.encode("\uFFFD"));
  EXPECT_EQ(tokenizer.token_to_id("ab"), 256);
  EXPECT_EQ(tokenizer.id_to_token(257), std::nullopt);
}

TEST(Tokenizer, DecodeReturnsValidUtf8AndRejectsUnknownIds) {
  EXPECT_EQ(make_byte_fallback_tokenizer().decode(Ids{0xF0, 0x9F}), "\uFFFD\uFFFD");
  EXPECT_EQ(get_gpt2().decode(get_gpt2().encode("\xF0\x9F")), "\uFFFD");
  EXPECT_EQ(get_gpt2().decode(get_gpt2().encode("\xC3(")), "\uFFFD(");
  EXPECT_EQ(get_gpt2().decode(Ids{50256}), "<|endoftext|>");
  EXPECT_EQ(get_gpt2().decode(Ids{50256}, {.skip_special_tokens = true}), "");
  for (const TokenId id : {-1, 50257}) EXPECT_THROW(get_gpt2().decode(Ids{id}), InvalidArgument);
}

TEST(Tokenizer, StreamDecoderBuffersIncompleteCharacters) {
  StreamDecoder stream(make_byte_fallback_tokenizer());
  std::vector<std::string> pieces;
  for (const TokenId id : {256, 0xC3, 0xA9}) pieces.push_back(stream.step(id));
  EXPECT_EQ(pieces, (std::vector<std::string>{"ab", "", "é"}));
  EXPECT_EQ(stream.finish(), "");
}

TEST(Tokenizer, BatchesAreTruncatedAndPaddedOnlyOnRequest) {
  const Tokenizer bert{std::string(kDefaultModel)};
  constexpr std::array<std::string_view, 2> kTexts = {"a", "a b c"};
  EXPECT_EQ(bert.encode_batch(kTexts).ids.size(), 8);
  const EncodedBatch batch = BatchEncoder(bert, {.max_length = 4}).encode(kTexts);
  EXPECT_EQ(batch.ids, (Ids{101, 1037, 102, 0, 101, 1037, 1038, 102}));
  EXPECT_EQ(batch.attention_mask, (Ids{1, 1, 1, 0, 1, 1, 1, 1}));
  const EncodedBatch windows =
      BatchEncoder(bert, {.max_length = 4}).encode_with_overflow(kTexts, 1);
  EXPECT_EQ(windows.ids, (Ids{101, 1037, 102, 0, 101, 1037, 1038, 102, 101, 1038, 1039, 102}));
  EXPECT_EQ(windows.text_indices, (std::vector<size_t>{0, 1, 1}));
  EXPECT_THROW(bert.encode_batch(kTexts, {.max_length = 4, .truncation = Truncation::kOff}),
               InvalidArgument);
  const Encoding pair = bert.encode_with_offsets("é", " b", {.token_template = "$A [SEP] $B:1"});
  EXPECT_EQ(pair.type_ids, (Ids{0, 0, 1}));
  EXPECT_EQ(pair.offsets, (std::vector<Offset>{{0, 2}, {}, {1, 2, true}}));
}

TEST(Concurrency, SharedTokenizerRoundTripsArbitraryBytes) {
  const auto check_round_trip = [](unsigned first_seed) {
    for (unsigned seed = first_seed; seed < first_seed + 300; ++seed) {
      const std::string bytes = generate_random_bytes(seed);
      ASSERT_EQ(get_gpt2().decode_bytes(get_gpt2().encode(bytes)), bytes) << seed;
    }
  };
  // The seed ranges overlap, so that threads read cache entries that other threads wrote.
  const std::array threads = {std::jthread(check_round_trip, 0), std::jthread(check_round_trip, 10),
                              std::jthread(check_round_trip, 20)};
}

}  // namespace
}  // namespace gnomon
