#include "tokenizer/post_processors/trim_offsets.h"

#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {

Span trim_offsets(std::span<const OffsetTrimmer> trimmers, std::string_view input, Span span,
                  std::string_view token, bool is_first_token) {
  if (trimmers.empty()) return span;
  const auto is_space = [](char32_t code_point) {
    return code_point == U'Ġ' || unicode::has_property(code_point, unicode::kWhitespace);
  };
  size_t begin = 0;
  size_t end = token.size();
  while (begin < end && is_space(unicode::decode_character(token, begin).code_point))
    begin += unicode::decode_character(token, begin).size;
  while (end > 0 && is_space(unicode::decode_previous_character(token, end).code_point))
    end -= unicode::decode_previous_character(token, end).size;
  const size_t leading_space_count = unicode::count_characters(token.substr(0, begin));
  const size_t trailing_space_count = unicode::count_characters(token.substr(end));
  for (const auto [add_prefix_space] : trimmers) {
    const bool keeps_leading_space =
        add_prefix_space && leading_space_count == 1 && (is_first_token || span.begin == 0);
    for (size_t i = 0; !keeps_leading_space && i < leading_space_count && span.begin < span.end;
         ++i) {
      span.begin += unicode::decode_character(input, span.begin).size;
    }
    for (size_t i = 0; i < trailing_space_count && span.begin < span.end; ++i) {
      span.end -= unicode::decode_previous_character(input, span.end).size;
    }
  }
  return span;
}

}  // namespace gnomon::tokenizer
