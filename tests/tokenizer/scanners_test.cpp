#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "instruction_sets.h"
#include "tokenizer/pre_tokenizers/pre_tokenizer.h"

namespace gnomon::tokenizer {
namespace {

std::vector<std::string> split_words(const PreTokenizer& pre_tokenizer, const std::string& text) {
  // The result must not depend on the bytes past the end of the text.
  Buffer<char> padded;
  padded.append(text + "'s\n/ 1");
  Buffer<Span> spans;
  pre_tokenizer.split({padded.data(), text.size()}, spans);
  std::vector<std::string> words;
  for (const auto [begin, end] : spans) words.push_back(text.substr(begin, end - begin));
  return words;
}

/// Each text uses a small subset of kFragments, so that both long runs and rare adjacent pairs
/// occur.
std::string generate_random_text(std::mt19937& generator) {
  static const std::vector<std::string> kFragments = {
      " ",  " ",      "\n",     "\r", "\t",   "\u00A0", "\u3000",   "\u0085", "a", "s", "t",
      "l",  "ve",     "re",     "A",  "S",    "LL",     "ſ",        "é",      "É", "ǅ", "中",
      "ʰ",  "𝐀",      "1",      "٣",  "Ⅷ",    "𝟗",      "'",        "'",      ".", "/", "’",
      "👍", "\u0301", "\u093E", "▁",  "\x01", "\x80",   "\xE4\xB8", "_"};
  std::vector<std::string> selected_fragments(2 + generator() % 8);
  for (std::string& fragment : selected_fragments)
    fragment = kFragments[generator() % kFragments.size()];
  std::string text;
  for (size_t remaining_count = 1 + generator() % 120; remaining_count > 0; --remaining_count)
    text += selected_fragments[generator() % selected_fragments.size()];
  return text;
}

void expect_same_words(const PreTokenizer& scanner, const PreTokenizer& reference,
                       bool is_valid_utf8_only = false) {
  // QEMU_CPU is set by `./dev test-arm`, whose emulator is about 50 times slower.
  const int text_count = std::getenv("QEMU_CPU") != nullptr ? 400 : 6000;
  std::mt19937 generator(1);
  for (int i = 0; i < text_count && !testing::Test::HasFailure(); ++i) {
    const std::string text = is_valid_utf8_only
                                 ? unicode::replace_invalid_utf8(generate_random_text(generator))
                                 : generate_random_text(generator);
    const auto expected = split_words(reference, text);
    for_each_instruction_set([&] { EXPECT_EQ(split_words(scanner, text), expected); });
  }
}

std::shared_ptr<const PreTokenizer> make_regex_reference(
    std::string_view regex, RegexDialect dialect = RegexDialect::kOniguruma) {
  return make_split_pre_tokenizer(make_regex(regex, dialect), SplitDelimiterBehavior::kRemoved,
                                  true);
}

TEST(Scanners, BuiltinPatternsMatchReferenceRegex) {
  for (const BuiltinPattern& builtin : kBuiltinPatterns) {
    SCOPED_TRACE(builtin.name);
    expect_same_words(*make_builtin_pattern_pre_tokenizer(builtin.family),
                      *make_regex_reference(builtin.expression, builtin.dialect));
  }
}

TEST(Scanners, WhitespaceSplitMatchesReferenceRegex) {
  expect_same_words(*make_whitespace_split_pre_tokenizer(), *make_regex_reference(R"(\S+)"));
}

TEST(Scanners, BertMatchesReferenceRegex) {
  expect_same_words(*make_bert_pre_tokenizer(), *make_regex_reference(R"(\p{P}|[^\s\p{P}]+)"));
}

TEST(Scanners, MetaspaceMatchesReferenceRegex) {
  using enum MetaspaceSplitMode;
  expect_same_words(*make_metaspace_pre_tokenizer(kBeforeEach),
                    *make_regex_reference("[ ▁]?[^ ▁]*"));
  expect_same_words(*make_metaspace_pre_tokenizer(kBeforeRuns),
                    *make_regex_reference("[ ▁]*[^ ▁]*"));
  expect_same_words(
      *make_metaspace_pre_tokenizer(kBeforeRunsAndAroundLetters),
      *make_regex_reference(R"([ ▁]*(?:[^ ▁](?:(?<=[a-zA-Z])[^\x00-@\[-`{-\x7F▁]|)"
                            R"((?<=[\x00-@\[-`{-\x7F])[^a-zA-Z ▁]|(?<=[^\x00-\x7F])[^ ▁])*)?)"),
      true);
}

}  // namespace
}  // namespace gnomon::tokenizer
