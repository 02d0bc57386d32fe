#include "gnomon/batch_encoder.h"

#include <algorithm>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "tokenizer/overflow_windows.h"
#include "tokenizer/pipeline.h"

namespace gnomon {

namespace {

constexpr size_t kMaxElementCount = size_t{1} << 32;

/// `text_indices` is [batch.size()].
EncodedBatch pad_batch(const TokenBatch& batch, std::vector<size_t> text_indices,
                       const Tokenizer& tokenizer, const PadOptions& options) {
  if (options.multiple_of == 0 || options.multiple_of > kMaxElementCount) {
    throw_error<InvalidArgument>("multiple_of = {}; expected 1 to {}", options.multiple_of,
                                 kMaxElementCount);
  }
  size_t longest_length = 0;
  for (size_t row = 0; row < batch.size(); ++row) {
    longest_length = std::max(longest_length, batch[row].size());
    if (longest_length > options.length.value_or(longest_length)) {
      throw_error<InvalidArgument>("text {} has {} tokens, which exceeds the padded length {}",
                                   text_indices[row], longest_length, *options.length);
    }
  }
  const size_t length = round_up(
      std::min(options.length.value_or(longest_length), kMaxElementCount), options.multiple_of);
  if (saturating_multiply(batch.size(), length) >= kMaxElementCount) {
    throw_error<InvalidArgument>("a padded batch of {} rows of {} ids exceeds the limit of {} ids",
                                 batch.size(), length, kMaxElementCount - 1);
  }
  const size_t element_count = batch.size() * length;
  const TokenId pad_id = options.pad_id.value_or(tokenizer.pipeline().get_pad_id());
  EncodedBatch padded{batch.size(),
                      length,
                      std::vector(element_count, pad_id),
                      std::vector<int32_t>(element_count),
                      std::vector<int32_t>(element_count),
                      std::move(text_indices)};
  for (size_t row = 0; row < batch.size(); ++row) {
    const size_t token_count = batch[row].size();
    const size_t row_offset =
        row * length + (options.side == Side::kLeft ? length - token_count : 0);
    std::ranges::copy(batch[row], padded.ids.data() + row_offset);
    std::fill_n(padded.attention_mask.data() + row_offset, token_count, 1);
    if (batch.type_ids.empty()) continue;
    std::ranges::copy(batch.type_ids.subspan(batch.offsets[row], token_count),
                      padded.type_ids.data() + row_offset);
  }
  return padded;
}

}  // namespace

TokenBatch EncodedBatch::unpadded() const {
  const size_t element_count = saturating_multiply(rows, length);
  const auto check_size = [&](std::string_view name, const std::vector<int32_t>& values) {
    if (values.size() == element_count) return;
    throw_error<InvalidArgument>("{}.size() = {}; expected rows * length = {} * {}", name,
                                 values.size(), rows, length);
  };
  check_size("ids", ids);
  if (!attention_mask.empty()) check_size("attention_mask", attention_mask);
  if (!type_ids.empty()) check_size("type_ids", type_ids);
  struct Storage {
    std::vector<TokenId> ids;
    std::vector<int32_t> type_ids;
    std::vector<size_t> offsets = {0};
  };
  const auto storage = std::make_shared<Storage>();
  for (size_t row = 0; row < rows; ++row) {
    for (size_t index = row * length; index < (row + 1) * length; ++index) {
      if (!attention_mask.empty() && attention_mask[index] == 0) continue;
      storage->ids.push_back(ids[index]);
      if (!type_ids.empty()) storage->type_ids.push_back(type_ids[index]);
    }
    storage->offsets.push_back(storage->ids.size());
  }
  return {storage->ids, storage->type_ids, storage->offsets, storage};
}

BatchEncoder::BatchEncoder(Tokenizer tokenizer, const EncodeOptions& encoding,
                           const PadOptions& padding)
    : tokenizer_(std::move(tokenizer)),
      encoding_(encoding),
      template_(encoding.token_template),
      padding_(padding) {}

EncodeOptions BatchEncoder::encode_options() const {
  EncodeOptions options = encoding_;
  options.token_template = template_;
  return options;
}

EncodedBatch BatchEncoder::encode(const TextList& texts,
                                  const std::optional<TextList>& pairs) const {
  const EncodeOptions options = encode_options();
  const TokenBatch batch = pairs ? tokenizer_.encode_pairs(texts, *pairs, options)
                                 : tokenizer_.encode_batch(texts, options);
  std::vector<size_t> text_indices(batch.size());
  std::iota(text_indices.begin(), text_indices.end(), 0);
  return pad_batch(batch, std::move(text_indices), tokenizer_, padding_);
}

EncodedBatch BatchEncoder::encode_with_overflow(const TextList& texts, size_t stride,
                                                const std::optional<TextList>& pairs) const {
  using tokenizer::SequenceEncoder;
  const EncodeOptions options = encode_options();
  if (!options.max_length || options.truncation == Truncation::kOff)
    throw InvalidArgument(
        "encode_with_overflow requires max_length, and a truncation other than off");
  if (stride >= *options.max_length)
    throw_error<InvalidArgument>("stride = {}; expected less than max_length = {}", stride,
                                 *options.max_length);
  if (pairs && pairs->size() != texts.size())
    throw_error<InvalidArgument>("pairs.size() = {}; expected texts.size() = {}", pairs->size(),
                                 texts.size());
  const SequenceEncoder encoder(tokenizer_.pipeline(), options, pairs.has_value(),
                                SequenceEncoder::OutputFields::kTypeIds);
  const EncodeOptions untruncated{.token_template = "$A"};
  tokenizer::OverflowWindows windows = tokenizer::split_into_windows(
      encoder, tokenizer_.encode_batch(texts, untruncated),
      pairs ? tokenizer_.encode_batch(*pairs, untruncated) : TokenBatch(), stride,
      options.truncation_side, kMaxElementCount);
  return pad_batch({windows.sequences.ids, windows.sequences.type_ids, windows.offsets, nullptr},
                   std::move(windows.text_indices), tokenizer_, padding_);
}

}  // namespace gnomon
