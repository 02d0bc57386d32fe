#include "embedder/inputs.h"

#include <algorithm>
#include <vector>

#include "core/errors.h"
#include "tokenizer/batch.h"

namespace gnomon::embedder {

TextInput::TextInput(std::span<const std::string_view> texts, std::string_view prompt,
                     const Tokenizer& tokenizer, const EncodeOptions& options)
    : texts_(texts),
      prompt_(prompt),
      tokenizer_(tokenizer),
      options_(options),
      encoder_(tokenizer.pipeline(), options, false,
               tokenizer::SequenceEncoder::OutputFields::kTypeIds) {}

size_t TextInput::estimate_token_count(size_t index) const {
  return std::min(prompt_.size() + texts_[index].size(), options_.max_length.value_or(kNoLimit));
}

TokenBatch TextInput::tokenize(IndexRange chunk, size_t thread_count) const {
  const auto texts = texts_.subspan(chunk.begin, chunk.size());
  if (prompt_.empty()) return encode_batch(encoder_, texts, {}, thread_count, chunk.begin);
  std::vector<std::string> prompted_texts;
  for (const std::string_view text : texts) prompted_texts.emplace_back(prompt_).append(text);
  const std::vector<std::string_view> views(prompted_texts.begin(), prompted_texts.end());
  return encode_batch(encoder_, views, {}, thread_count, chunk.begin);
}

size_t TextInput::count_prompt_tokens() const {
  if (prompt_.empty()) return 0;
  const Encoding encoding = tokenizer_.encode_with_offsets(prompt_, std::nullopt, options_);
  const bool ends_with_special_token = !encoding.ids.empty() && encoding.offsets.back() == Offset{};
  return encoding.ids.size() - (ends_with_special_token ? 1 : 0);
}

PairInput::PairInput(std::span<const TextPair> pairs, const PairFormat& format,
                     const Tokenizer& tokenizer, const EncodeOptions& options)
    : pairs_(pairs),
      format_(format),
      max_length_(options.max_length.value_or(kNoLimit)),
      encoder_(tokenizer.pipeline(),
               {options.add_special_tokens && !format.pair_template, options.max_length,
                options.truncation, options.truncation_side},
               !format.pair_template, tokenizer::SequenceEncoder::OutputFields::kTypeIds) {
  if (!format.pair_template) return;
  // As in sentence-transformers, the suffix is what two different renderings end with.
  const auto encode_filler = [&](std::string_view filler) {
    return tokenizer.encode(format.pair_template->render(format.prompt, filler, filler), {false});
  };
  const std::vector<TokenId> first = encode_filler("0");
  const std::vector<TokenId> second = encode_filler("1 2 3 4");
  const auto end = std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend());
  if (end.first != first.rend() && end.second != second.rend())
    suffix_ids_.assign(end.first.base(), first.end());
}

size_t PairInput::estimate_token_count(size_t index) const {
  const auto [query, text] = pairs_[index];
  return std::min(format_.prompt.size() + query.size() + text.size(), max_length_);
}

TokenBatch PairInput::tokenize(IndexRange chunk, size_t thread_count) const {
  std::vector<std::string> first_texts;
  std::vector<std::string_view> second_texts;
  for (const auto& [query, text] : pairs_.subspan(chunk.begin, chunk.size())) {
    if (format_.pair_template) {
      first_texts.push_back(format_.pair_template->render(format_.prompt, query, text));
    } else {
      first_texts.emplace_back(format_.prompt).append(query);
      second_texts.push_back(text);
    }
  }
  const std::vector<std::string_view> views(first_texts.begin(), first_texts.end());
  const TokenBatch batch = encode_batch(encoder_, views, second_texts, thread_count, chunk.begin);
  return suffix_ids_.empty() && !format_.trailing_padding_id ? batch : adjust_sequence_ends(batch);
}

TokenBatch PairInput::adjust_sequence_ends(const TokenBatch& batch) const {
  const auto storage = std::make_shared<std::pair<std::vector<TokenId>, std::vector<size_t>>>();
  auto& [ids, offsets] = *storage;
  offsets.push_back(0);
  for (size_t i = 0; i < batch.size(); ++i) {
    ids.insert(ids.end(), batch[i].begin(), batch[i].end());
    if (batch[i].size() == max_length_)
      std::copy_n(suffix_ids_.rbegin(), std::min(suffix_ids_.size(), max_length_), ids.rbegin());
    while (ids.size() > offsets.back() + 1 && ids.back() == format_.trailing_padding_id)
      ids.pop_back();
    offsets.push_back(ids.size());
  }
  return {ids, {}, offsets, storage};
}

TokenInput::TokenInput(const TokenBatch& batch, size_t prompt_token_count)
    : batch_(batch), prompt_token_count_(prompt_token_count) {
  const auto unsorted = std::ranges::is_sorted_until(batch.offsets);
  if (unsorted != batch.offsets.end()) {
    throw_error<InvalidArgument>("offsets[{}] = {} is below the previous offset, {}",
                                 unsorted - batch.offsets.begin(), unsorted[0], unsorted[-1]);
  }
  if (!batch.offsets.empty() && batch.offsets.back() > batch.ids.size()) {
    throw_error<InvalidArgument>("offsets.back() = {} exceeds ids.size() = {}",
                                 batch.offsets.back(), batch.ids.size());
  }
  if (!batch.type_ids.empty() && batch.type_ids.size() != batch.ids.size()) {
    throw_error<InvalidArgument>("type_ids.size() = {}; expected 0 or ids.size() = {}",
                                 batch.type_ids.size(), batch.ids.size());
  }
}

TokenBatch TokenInput::tokenize(IndexRange chunk, size_t /*thread_count*/) const {
  const size_t first_token = batch_.offsets[chunk.begin];
  const auto offsets = std::make_shared<std::vector<size_t>>();
  for (const size_t offset : batch_.offsets.subspan(chunk.begin, chunk.size() + 1))
    offsets->push_back(offset - first_token);
  const size_t token_count = offsets->back();
  return {
      batch_.ids.subspan(first_token, token_count),
      batch_.type_ids.empty() ? batch_.type_ids : batch_.type_ids.subspan(first_token, token_count),
      *offsets, offsets};
}

}  // namespace gnomon::embedder
