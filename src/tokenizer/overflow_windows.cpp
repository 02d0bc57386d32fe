#include "tokenizer/overflow_windows.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace gnomon::tokenizer {
namespace {

/// The windows of one text. Only the last one can be shorter than `length`.
struct TextWindows {
  size_t count_windows() const {
    return ids.size() <= length ? 1 : 1 + ceil_div(ids.size() - length, length - stride);
  }
  std::span<const TokenId> get_window(size_t index) const {
    const size_t skipped_count = index * (length - stride);
    const size_t size = std::min(length, ids.size() - skipped_count);
    return ids.subspan(
        truncation_side == Side::kRight ? skipped_count : ids.size() - skipped_count - size, size);
  }

  std::span<const TokenId> ids;
  size_t length;
  size_t stride;
  Side truncation_side;
};

}  // namespace

OverflowWindows split_into_windows(const SequenceEncoder& encoder, const TokenBatch& texts,
                                   const TokenBatch& pairs, size_t stride, Side truncation_side,
                                   size_t max_id_count) {
  OverflowWindows output;
  for (size_t text_index = 0; text_index < texts.size(); ++text_index) {
    const auto pair_ids = pairs.size() > 0 ? pairs[text_index] : std::span<const TokenId>();
    size_t lengths[2] = {texts[text_index].size(), pair_ids.size()};
    encoder.truncate_lengths(lengths, text_index);
    const TextWindows first{texts[text_index], lengths[0], stride, truncation_side};
    const TextWindows second{pair_ids, lengths[1], stride, truncation_side};
    for (const TextWindows& windows : {first, second}) {
      if (windows.length < windows.ids.size() && stride >= windows.length) {
        throw_error<InvalidArgument>(
            "stride = {}, but text {} is truncated to {} tokens; stride must be smaller", stride,
            text_index, windows.length);
      }
    }
    const size_t first_count = first.count_windows();
    const size_t second_count = second.count_windows();
    const size_t window_count = saturating_multiply(first_count, second_count);
    if (saturating_multiply(window_count, lengths[0] + lengths[1]) >=
        max_id_count - std::min(max_id_count, output.offsets.back())) {
      throw_error<InvalidArgument>(
          "with the {} windows of text {}, the batch exceeds the limit of {} ids", window_count,
          text_index, max_id_count - 1);
    }
    const auto append_window = [&](size_t first_index, size_t second_index) {
      encoder.apply_template({first.get_window(first_index), second.get_window(second_index)}, {},
                             output.sequences);
      output.offsets.push_back(output.sequences.ids.size());
      output.text_indices.push_back(text_index);
    };
    // This is the order of `tokenizers`.
    append_window(0, 0);
    for (size_t i = 1; i < first_count; ++i) {
      for (size_t j = 0; j < second_count; ++j) append_window(i, j);
    }
    for (size_t j = 1; j < second_count; ++j) append_window(0, j);
  }
  return output;
}

}  // namespace gnomon::tokenizer
