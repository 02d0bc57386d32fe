#include "tokenizer/decoders/steps.h"

#include "tokenizer/byte_encoding.h"

namespace gnomon::tokenizer::decoders {
namespace {

using Kind = DecoderStep::Kind;

void replace_substrings(std::string& token, std::string_view pattern,
                        std::string_view replacement) {
  if (pattern.empty()) return;
  for (size_t offset = 0; (offset = token.find(pattern, offset)) != token.npos;
       offset += replacement.size()) {
    token.replace(offset, pattern.size(), replacement);
  }
}

/// Removes the spaces before English punctuation and contractions.
void clean_up_tokenization_spaces(std::string& token) {
  constexpr std::pair<std::string_view, std::string_view> kReplacements[] = {
      {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
      {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
      {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
  if (token.find_first_of(".?!,'") == token.npos && token.find(" do not") == token.npos) return;
  for (const auto& [pattern, replacement] : kReplacements)
    replace_substrings(token, pattern, replacement);
}

template <class Transform>
DecoderSteps make_transform_step(Transform transform) {
  return {{Kind::kTransform, std::move(transform)}};
}

}  // namespace

DecoderSteps make_space_join() {
  return make_transform_step([](std::string& token, TokenContext context) {
    if (!context.is_first) token.insert(0, 1, ' ');
  });
}

DecoderSteps make_byte_level() {
  DecoderSteps steps = make_transform_step([](std::string& token, TokenContext context) {
    // An added token is not byte-level encoded, even if all its characters are in the alphabet.
    if (auto bytes = context.is_added ? std::nullopt : decode_byte_level(token))
      token = std::move(*bytes);
  });
  steps.push_back({Kind::kFuse});
  return steps;
}

DecoderSteps make_wordpiece(std::string_view prefix, bool cleanup) {
  return make_transform_step(
      [prefix = std::string(prefix), cleanup](std::string& token, TokenContext context) {
        if (!context.is_first)
          token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
        if (cleanup) clean_up_tokenization_spaces(token);
      });
}

DecoderSteps make_metaspace(std::string_view replacement, bool removes_prefix_space) {
  return make_transform_step([space = std::string(replacement), removes_prefix_space](
                                 std::string& token, TokenContext context) {
    replace_substrings(token, space, context.is_first && removes_prefix_space ? "" : " ");
  });
}

DecoderSteps make_bpe(std::string_view suffix) {
  return make_transform_step(
      [suffix = std::string(suffix)](std::string& token, TokenContext context) {
        replace_substrings(token, suffix, context.is_last ? "" : " ");
      });
}

DecoderSteps make_ctc(std::string_view pad_token, std::string_view word_delimiter, bool cleanup) {
  const auto transform = [pad = std::string(pad_token), delimiter = std::string(word_delimiter),
                          cleanup](std::string& token, TokenContext /*context*/) {
    replace_substrings(token, pad, "");
    if (!cleanup) return;
    clean_up_tokenization_spaces(token);
    replace_substrings(token, delimiter, " ");
  };
  return {{Kind::kDeduplicate}, {Kind::kTransform, transform}, {Kind::kRemoveEmpty}};
}

DecoderSteps make_replace(std::shared_ptr<const Pattern> pattern, std::string_view content) {
  return make_transform_step([pattern = std::move(pattern), content = std::string(content)](
                                 std::string& token, TokenContext /*context*/) {
    token = replace_all(token, *pattern, content);
  });
}

DecoderSteps make_strip(std::string_view character, size_t max_prefix_count,
                        size_t max_suffix_count) {
  return make_transform_step(
      [=, stripped = std::string(character)](std::string& token, TokenContext /*context*/) {
        std::string_view remainder = token;
        for (size_t i = 0; i < max_prefix_count && remainder.starts_with(stripped); ++i)
          remainder.remove_prefix(stripped.size());
        for (size_t i = 0; i < max_suffix_count && remainder.ends_with(stripped); ++i)
          remainder.remove_suffix(stripped.size());
        if (remainder.size() < token.size()) token.assign(remainder);
      });
}

}  // namespace gnomon::tokenizer::decoders
