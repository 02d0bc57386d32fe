#include "tokenizer/pipeline.h"

#include <algorithm>

namespace gnomon::tokenizer {

Pipeline::Pipeline(Components components)
    : components_(std::move(components)),
      added_vocabulary_(components_.added_tokens, *components_.vocabulary,
                        components_.first_free_id.value_or(components_.vocabulary->size()),
                        components_.normalizers),
      cached_step_index_(components_.pre_tokenizer_steps.size()),
      word_cache_(components_.vocabulary->size()) {
  components_.normalizers = memoize_local_normalizers(components_.normalizers);
  const std::vector<PreTokenizerStep>& steps = components_.pre_tokenizer_steps;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (steps[i].pre_tokenizer && !steps[i].runs_on_cache_miss) cached_step_index_ = i;
  }
  // Steps after the first split receive the same words with or without windowing.
  const auto first_split =
      std::ranges::find_if(steps, [](auto& step) { return !!step.pre_tokenizer; });
  first_split_step_index_ = static_cast<size_t>(first_split - steps.begin());
  supports_windowing_ =
      first_split != steps.end() && first_split->pre_tokenizer->supports_windowing() &&
      std::all_of(
          steps.begin(), first_split,
          [](const PreTokenizerStep& step) { return step.normalizer->supports_windowing(); }) &&
      std::ranges::all_of(components_.normalizers, &Normalizer::supports_windowing) &&
      !added_vocabulary_.raw_matcher.may_span_words() &&
      !added_vocabulary_.normalized_matcher.may_span_words();
}

const Decoder& Pipeline::get_decoder() const {
  std::call_once(decoder_once_, [&] {
    decoder_.emplace(components_.decoder, *components_.vocabulary, components_.added_tokens);
  });
  return *decoder_;
}

TokenId Pipeline::get_pad_id() const {
  for (const std::string_view token :
       {std::string_view(components_.pad_token), {"[PAD]"}, {"<pad>"}}) {
    if (const auto id = token.empty() ? std::nullopt : token_to_id(token)) return *id;
  }
  return 0;
}

size_t Pipeline::id_count() const {
  return std::max(components_.vocabulary->id_count(), added_vocabulary_.ids.id_count());
}

std::optional<TokenId> Pipeline::token_to_id(std::string_view token) const {
  const auto added_id = added_vocabulary_.ids.find(token);
  return added_id ? added_id : components_.vocabulary->find(token);
}

std::optional<std::string> Pipeline::id_to_token(TokenId id) const {
  if (added_vocabulary_.ids.contains(id)) return std::string(added_vocabulary_.ids[id]);
  if (components_.vocabulary->contains(id)) return std::string((*components_.vocabulary)[id]);
  return std::nullopt;
}

}  // namespace gnomon::tokenizer
