// SIMD scanners for the built-in split patterns. No pattern has a lookbehind, so a block that
// begins at a word start needs no state from the previous block. Bit operations find the word
// starts in the common cases and flag the first ambiguous offset, from which PatternMatcher matches
// one word.

#include "tokenizer/pre_tokenizers/pattern_matcher.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tokenizer/pre_tokenizers/pattern_scanners.cpp"
#include <hwy/foreach_target.h>

#include "tokenizer/pre_tokenizers/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::tokenizer::HWY_NAMESPACE {
namespace {

using Family = BuiltinPattern::Family;

struct WordStartMasks {
  BitMask starts;
  /// Bits of `starts` above the lowest set bit of this mask may be wrong.
  BitMask ambiguous;
};

HWY_INLINE BitMask get_run_starts(BitMask runs) { return runs & ~(runs << 1); }
/// Advances each marker that is inside a run to the first bit after that run.
HWY_INLINE BitMask scan_through(BitMask markers, BitMask runs) { return (markers + runs) & ~runs; }

template <Family kFamily>
HWY_INLINE WordStartMasks find_word_starts(const char* text, const uint8_t* classes) {
  const BitMask past_end = match_class<kPastEnd>(classes);
  const BitMask continuations = match_class<kContinuation>(classes);
  const BitMask upper = match_class<unicode::kUpper>(classes);
  const BitMask lower = match_class<unicode::kLower>(classes);
  const BitMask marks = kFamily == Family::kO200k ? match_class<unicode::kMark>(classes) : 0;
  const BitMask letters = upper | lower | marks;
  const BitMask numbers = match_class<unicode::kNumber>(classes);
  const BitMask whitespace = match_class<unicode::kWhitespace>(classes);
  const BitMask symbols = ~(letters | numbers | whitespace | past_end);
  const BitMask after_space = match_byte(text, ' ') << 1;
  const BitMask apostrophes = match_byte(text, '\'');

  const BitMask symbol_starts = get_run_starts(symbols) & ~after_space;
  // The last whitespace character before a word is split from its run.
  const BitMask last_whitespace = whitespace & ~((whitespace | past_end) >> 1);
  BitMask starts = symbol_starts | get_run_starts(past_end);
  BitMask ambiguous = (whitespace & continuations) >> 1 |
                      (kFamily == Family::kO200k ? 0 : apostrophes & symbol_starts);
  if constexpr (kFamily == Family::kGpt2) {
    starts |= ((get_run_starts(letters) | get_run_starts(numbers)) & ~after_space) |
              get_run_starts(whitespace) | last_whitespace;
    return {starts, ambiguous};
  }

  const BitMask newlines = (match_byte(text, '\n') | match_byte(text, '\r')) & whitespace;
  const BitMask horizontal_spaces = whitespace & ~newlines;
  const BitMask symbol_newlines = newlines & ~((newlines & symbols << 1) + newlines);
  const BitMask indents = horizontal_spaces & (newlines & ~symbol_newlines) << 1;
  starts |= get_run_starts(whitespace & ~symbol_newlines) | (last_whitespace & horizontal_spaces) |
            indents;
  // A whitespace-only line belongs to the same word as the newlines around it.
  if ((scan_through(indents, horizontal_spaces) & newlines) != 0) ambiguous |= indents >> 1;

  starts |= get_run_starts(letters) & ~(horizontal_spaces << 1) &
            ~scan_through(symbol_starts << 1, continuations);
  if constexpr (kFamily == Family::kQwen2) {
    starts |= numbers & ~continuations;
  } else {
    starts |= get_run_starts(numbers);
    ambiguous |= numbers & numbers >> 1 & numbers >> 2 & numbers >> 3;
  }
  if constexpr (kFamily == Family::kO200k) {
    const BitMask uppercase_only = upper & ~lower;
    starts |= uppercase_only & (lower & ~upper) << 1;
    ambiguous |= (uppercase_only & ((upper & lower) | marks) << 1) >> 1;
    ambiguous |= (marks & get_run_starts(letters)) >> 1 | (marks & 1);
    ambiguous |= (letters & apostrophes >> 1) | (symbol_newlines & match_byte(text, '/') >> 1);
  }
  return {starts, ambiguous};
}

template <Family kFamily>
void scan_pattern_family(std::string_view text, Buffer<Span>& words) {
  const uint8_t* classes = classify_bytes(text);
  const PatternMatcher<kFamily> matcher(text, classes);
  Span* const first_word = words.prepare_append(text.size() + 16);
  Span* output = first_word;
  for (size_t offset = 0; offset < text.size();) {
    const auto [starts, ambiguous] =
        find_word_starts<kFamily>(text.data() + offset, classes + offset);
    // The split of a whitespace run depends on the next character, which may be beyond the block.
    const BitMask needs_lookahead = match_class<unicode::kWhitespace>(classes + offset) |
                                    match_class<kPastEnd>(classes + offset);
    const BitMask lookahead_limit = BitMask{1} << (62 - std::countl_one(needs_lookahead << 2));
    const BitMask limit = ambiguous | lookahead_limit;
    const BitMask confirmed_starts = starts & (limit ^ (limit - 1)) & ~BitMask{1};
    if (confirmed_starts != 0) {
      output = write_bit_offsets<&Span::end>(confirmed_starts, offset, output);
      offset += std::bit_width(confirmed_starts) - 1;
    }
    if (confirmed_starts == 0 ||
        ((ambiguous & (lookahead_limit - 1)) != 0 && offset < text.size())) {
      offset = matcher.match_word(offset);
      output++->end = static_cast<uint32_t>(offset);
    }
  }
  fill_word_begins(first_word, output);
  words.set_end(output);
}

void scan_pattern(Family family, std::string_view text, Buffer<Span>& words) {
  switch (family) {
    case Family::kGpt2:
      return scan_pattern_family<Family::kGpt2>(text, words);
    case Family::kLlama3:
      return scan_pattern_family<Family::kLlama3>(text, words);
    case Family::kCl100k:
      return scan_pattern_family<Family::kCl100k>(text, words);
    case Family::kQwen2:
      return scan_pattern_family<Family::kQwen2>(text, words);
    case Family::kO200k:
      return scan_pattern_family<Family::kO200k>(text, words);
  }
}

}  // namespace
}  // namespace gnomon::tokenizer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon::tokenizer {

HWY_EXPORT(scan_pattern);

std::shared_ptr<const PreTokenizer> make_builtin_pattern_pre_tokenizer(
    BuiltinPattern::Family family) {
  return make_scanner([family](std::string_view text, Buffer<Span>& words) {
    HWY_DYNAMIC_DISPATCH(scan_pattern)(family, text, words);
  });
}

}  // namespace gnomon::tokenizer
#endif
