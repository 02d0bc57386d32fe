// SIMD scanners for the pre-tokenizers that split on whitespace.

#include "tokenizer/byte_encoding.h"
#include "tokenizer/pre_tokenizers/scanner.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tokenizer/pre_tokenizers/whitespace_scanners.cpp"
#include <hwy/foreach_target.h>

#include "tokenizer/pre_tokenizers/scan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::tokenizer::HWY_NAMESPACE {
namespace {

template <bool kIsolatePunctuation>
void scan_whitespace_delimited(std::string_view text, Buffer<Span>& words) {
  const uint8_t* classes = classify_bytes(text);
  Span* begins = words.prepare_append(text.size() + 16);
  Span* ends = begins;
  BitMask word_carry = 0;
  BitMask punctuation_carry = 0;
  for (size_t offset = 0; offset <= text.size(); offset += kBlockBytes) {
    const BitMask word = ~match_class<unicode::kWhitespace>(classes + offset) &
                         make_bounds_mask(offset, text.size());
    const BitMask after_word = word << 1 | word_carry;
    word_carry = word >> 63;
    BitMask boundaries = 0;
    if constexpr (kIsolatePunctuation) {
      const BitMask punctuation = match_class<unicode::kPunctuation>(classes + offset);
      boundaries = (punctuation | punctuation << 1 | punctuation_carry) &
                   ~match_class<kContinuation>(classes + offset);
      punctuation_carry = punctuation >> 63;
    }
    begins = write_bit_offsets<&Span::begin>(word & (~after_word | boundaries), offset, begins);
    ends = write_bit_offsets<&Span::end>(after_word & (~word | boundaries), offset, ends);
  }
  words.set_end(ends);
}

void scan_bert(std::string_view text, Buffer<Span>& words) {
  scan_whitespace_delimited<true>(text, words);
}
void scan_whitespace(std::string_view text, Buffer<Span>& words) {
  scan_whitespace_delimited<false>(text, words);
}

void scan_metaspace(MetaspaceSplitMode mode, std::string_view text, Buffer<Span>& words) {
  const bool groups_runs = mode != MetaspaceSplitMode::kBeforeEach;
  BitMask letter_carry = 0;
  BitMask non_letter_carry = 0;
  Span* const first_word = words.prepare_append(text.size() + 16);
  Span* output = first_word;
  BitMask run_carry = 0;
  for (size_t offset = 0; offset < text.size(); offset += kBlockBytes) {
    const char* block = text.data() + offset;
    const BitMask spaces = match_byte(block, ' ');
    BitMask metaspaces = match_byte(block, kMetaspace[0]);
    if (metaspaces != 0)
      metaspaces &= match_byte(block + 1, kMetaspace[1]) & match_byte(block + 2, kMetaspace[2]);
    const BitMask in_run = groups_runs ? spaces << 1 | metaspaces << 3 | run_carry : 0;
    run_carry = spaces >> 63 | metaspaces >> 61;
    BitMask boundaries = (spaces | metaspaces) & ~in_run;
    if (mode == MetaspaceSplitMode::kBeforeRunsAndAroundLetters) {
      const BitMask letters = compute_mask(block, [](auto bytes) HWY_ATTR {
        return hn::Lt(hn::Sub(hn::Or(bytes, hn::Set(kByteTag, 32)), hn::Set(kByteTag, 'a')),
                      hn::Set(kByteTag, 26));
      });
      const BitMask non_letters = ~(letters | spaces | match_class<0x80>(block));
      boundaries |= (letters & (non_letters << 1 | non_letter_carry)) |
                    (non_letters & (letters << 1 | letter_carry));
      letter_carry = letters >> 63;
      non_letter_carry = non_letters >> 63;
    }
    boundaries &= make_bounds_mask(offset, text.size());
    output = write_bit_offsets<&Span::end>(offset == 0 ? boundaries & ~BitMask{1} : boundaries,
                                           offset, output);
  }
  output++->end = static_cast<uint32_t>(text.size());
  fill_word_begins(first_word, output);
  words.set_end(output);
}

}  // namespace
}  // namespace gnomon::tokenizer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon::tokenizer {

HWY_EXPORT(scan_bert);
HWY_EXPORT(scan_whitespace);
HWY_EXPORT(scan_metaspace);

std::shared_ptr<const PreTokenizer> make_metaspace_pre_tokenizer(MetaspaceSplitMode mode) {
  return make_scanner([mode](std::string_view text, Buffer<Span>& words) {
    HWY_DYNAMIC_DISPATCH(scan_metaspace)(mode, text, words);
  });
}

std::shared_ptr<const PreTokenizer> make_bert_pre_tokenizer() {
  return make_scanner([](std::string_view text, Buffer<Span>& words) {
    HWY_DYNAMIC_DISPATCH(scan_bert)(text, words);
  });
}

std::shared_ptr<const PreTokenizer> make_whitespace_split_pre_tokenizer() {
  return make_scanner([](std::string_view text, Buffer<Span>& words) {
    HWY_DYNAMIC_DISPATCH(scan_whitespace)(text, words);
  });
}

}  // namespace gnomon::tokenizer
#endif
