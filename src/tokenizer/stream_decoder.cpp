#include <algorithm>

#include "gnomon/tokenizer.h"
#include "tokenizer/unicode.h"

namespace gnomon {
namespace {

/// Returns the size of the incomplete UTF-8 sequence at the end of `bytes`, or 0 if there is none.
size_t count_incomplete_suffix_bytes(std::string_view bytes) {
  for (size_t size = 1; size <= std::min<size_t>(bytes.size(), 3); ++size) {
    const std::string suffix(bytes.substr(bytes.size() - size));
    if (unicode::is_continuation_byte(suffix[0])) continue;
    const bool is_incomplete = unicode::decode_character(suffix + "\x80\x80\x80", 0).size > size ||
                               unicode::decode_character(suffix + "\xA0\x80\x80", 0).size > size;
    return is_incomplete ? size : 0;
  }
  return 0;
}

}  // namespace

StreamDecoder::StreamDecoder(Tokenizer tokenizer, const DecodeOptions& options)
    : tokenizer_(std::move(tokenizer)), options_(options) {}

// A token's text depends on the preceding tokens. New ids are therefore decoded after the last ids
// that produced output, whose text is then removed from the result.
std::string StreamDecoder::step(TokenId id) {
  const bool is_skipped = tokenizer_.decode_bytes({&id, 1}, options_).empty() &&
                          !tokenizer_.decode_bytes({&id, 1}).empty();
  if (is_skipped) return "";
  window_.push_back(id);
  const std::string bytes = tokenizer_.decode_bytes(window_, options_);
  const size_t complete_size = bytes.size() - count_incomplete_suffix_bytes(bytes);
  // Bounds the pending ids that produce no output; otherwise each step would cost more than the
  // previous one.
  constexpr size_t kMaxPendingIdCount = 16;
  if (complete_size <= context_bytes_ && window_.size() - context_ids_ < kMaxPendingIdCount)
    return "";
  std::string text =
      unicode::replace_invalid_utf8(std::string_view(bytes)
                                        .substr(0, complete_size)
                                        .substr(std::min(context_bytes_, complete_size)));
  window_.erase(window_.begin(), window_.begin() + static_cast<ptrdiff_t>(context_ids_));
  context_ids_ = window_.size();
  context_bytes_ =
      tokenizer_.decode_bytes(window_, options_).size() - (bytes.size() - complete_size);
  return text;
}

std::string StreamDecoder::finish() {
  const std::string bytes = tokenizer_.decode_bytes(window_, options_);
  std::string text =
      unicode::replace_invalid_utf8(bytes.substr(std::min(context_bytes_, bytes.size())));
  window_.clear();
  context_ids_ = context_bytes_ = 0;
  return text;
}

}  // namespace gnomon
