#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/export.h"
#include "gnomon/list_argument.h"
#include "gnomon/tokenizer.h"

namespace gnomon {

/// Padded transformer inputs. Each array is [rows, length], row-major.
struct GNOMON_API EncodedBatch {
  size_t rows = 0;
  size_t length = 0;
  std::vector<TokenId> ids;
  /// 1 for a token and 0 for padding. An empty mask means that there is no padding.
  std::vector<int32_t> attention_mask;
  /// An empty array means that all type ids are 0.
  std::vector<int32_t> type_ids;
  /// [rows]: the index of the text or pair that each row comes from. Embedder does not read it.
  std::vector<size_t> text_indices = {};

  /// Returns a copy of the tokens whose mask value is not 0. Throws InvalidArgument if an array
  /// does not match the shape.
  TokenBatch unpadded() const;
};

struct PadOptions {
  /// The padded length; defaults to the longest sequence's. A longer sequence is an error.
  std::optional<size_t> length = {};
  /// The padded length is rounded up to a multiple of this value, which must be at least 1.
  size_t multiple_of = 1;
  /// The side that receives the padding.
  Side side = Side::kRight;
  /// Defaults to the tokenizer's padding token, or to 0 if it has none.
  std::optional<TokenId> pad_id = {};
};

/// Tokenizes, truncates and pads texts with fixed options. Thread-safe.
class GNOMON_API BatchEncoder {
 public:
  explicit BatchEncoder(Tokenizer tokenizer, const EncodeOptions& encoding = {},
                        const PadOptions& padding = {});

  /// Returns one row per text, or per pair (`texts[i]`, `pairs[i]`). The padded batch must have
  /// fewer than 2^32 ids.
  EncodedBatch encode(const TextList& texts, const std::optional<TextList>& pairs = {}) const;
  /// A braced list does not convert to std::optional.
  template <size_t kPairCount>
  EncodedBatch encode(const TextList& texts, const std::string_view (&pairs)[kPairCount]) const {
    return encode(texts, TextList(pairs));
  }

  /// As `encode`, but the tokens that truncation removes go to further rows of the same text, like
  /// the overflowing encodings of `tokenizers`. Consecutive windows of a text share `stride`
  /// tokens. Requires `max_length`, and a `stride` below the token count of each truncated text.
  EncodedBatch encode_with_overflow(const TextList& texts, size_t stride,
                                    const std::optional<TextList>& pairs = {}) const;
  template <size_t kPairCount>
  EncodedBatch encode_with_overflow(const TextList& texts, size_t stride,
                                    const std::string_view (&pairs)[kPairCount]) const {
    return encode_with_overflow(texts, stride, TextList(pairs));
  }

  const Tokenizer& tokenizer() const { return tokenizer_; }
  /// The result's `token_template` is valid for the lifetime of this encoder.
  EncodeOptions encode_options() const;

 private:
  Tokenizer tokenizer_;
  EncodeOptions encoding_;
  std::string template_;  // Owned copy of `encoding_.token_template`.
  PadOptions padding_;
};

}  // namespace gnomon
