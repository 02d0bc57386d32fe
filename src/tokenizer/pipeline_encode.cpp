// Divides a text into windows that can be encoded independently.

#include "core/errors.h"
#include "tokenizer/pipeline.h"
#include "tokenizer/window_encoder.h"

namespace gnomon::tokenizer {
namespace {

/// Keeps a window's text, byte classes and word spans in the L1 and L2 caches.
constexpr size_t kWindowBytes = size_t{8} << 10;
constexpr size_t kMaxSegmentBytes = size_t{1} << 31;
constexpr size_t kMaxRetainedWindowBytes = size_t{1} << 20;

/// Whether `code_point` is a letter that every normalizer maps to letters.
bool is_stable_letter(char32_t code_point) {
  return unicode::is_ascii_letter(code_point) || (code_point >= U'А' && code_point <= U'я') ||
         (code_point >= U'क' && code_point <= U'न') || (code_point >= U'一' && code_point <= U'龥');
}

/// Returns the offset of the first space at or after `min_offset` that lies between two stable
/// letters, or `text.size()` if there is none.
size_t find_window_boundary(std::string_view text, size_t min_offset) {
  for (size_t offset = min_offset; (offset = text.find(' ', offset)) < text.size() - 1; ++offset) {
    if (is_stable_letter(unicode::decode_character(text, offset + 1).code_point) &&
        is_stable_letter(unicode::decode_previous_character(text, offset).code_point)) {
      return offset;
    }
  }
  return text.size();
}

}  // namespace

void Pipeline::encode(std::string_view text, const TokenSink& output,
                      size_t required_token_count) const {
  thread_local EncodeWorkspace workspace;
  const size_t initial_token_count = output.ids.size();
  const size_t window_bytes =
      required_token_count < kWindowBytes / 8 ? 8 * required_token_count + 8 : kWindowBytes;
  for (size_t begin = 0;
       begin < text.size() && output.ids.size() - initial_token_count < required_token_count;) {
    size_t end = text.size();
    // If only a prefix is required and no window boundary is within `search_bytes`, encode
    // geometrically growing prefixes until one has enough stable tokens.
    for (size_t search_bytes = required_token_count < kMaxSegmentBytes
                                   ? 8 * (kWindowBytes + required_token_count)
                                   : text.size();
         supports_windowing_; search_bytes *= 8) {
      const std::string_view search_prefix = text.substr(0, begin + search_bytes);
      end = find_window_boundary(search_prefix, begin + window_bytes);
      if (end < search_prefix.size() || end == text.size()) break;
      const size_t previous_token_count = output.ids.size();
      if (end <= kMaxSegmentBytes &&
          WindowEncoder(*this, workspace, output).encode_prefix(text, begin, end) -
                  initial_token_count >=
              required_token_count) {
        if (search_bytes > kMaxRetainedWindowBytes) workspace = {};
        return;
      }
      output.ids.truncate(previous_token_count);
      if (output.offsets != nullptr) output.offsets->truncate(previous_token_count);
    }
    if (const size_t segment_bytes = output.offsets != nullptr ? end : end - begin;
        segment_bytes > kMaxSegmentBytes) {
      throw_error<InvalidArgument>(
          "the text has a segment of {} bytes that must be encoded at once; the limit is {}",
          segment_bytes, kMaxSegmentBytes);
    }
    WindowEncoder(*this, workspace, output).encode_window(text, begin, end);
    if (end - begin > kMaxRetainedWindowBytes) workspace = {};
    begin = end;
  }
}

}  // namespace gnomon::tokenizer
