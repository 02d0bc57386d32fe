// Primitives of the SIMD scanners. A first pass assigns each byte the class of its character. A
// scanner then converts 64 classes at a time to bit masks, finds word boundaries with bit
// operations, and writes their offsets, so that no branch depends on the length of a word.

// Highway includes this file once per target, so the include guard toggles.
#if defined(GNOMON_TOKENIZER_SCAN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_TOKENIZER_SCAN_INL_H
#undef GNOMON_TOKENIZER_SCAN_INL_H
#else
#define GNOMON_TOKENIZER_SCAN_INL_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <string_view>

#include "tokenizer/pre_tokenizers/scanner.h"
#include "tokenizer/unicode.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::tokenizer::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using BitMask = uint64_t;

inline constexpr hn::CappedTag<uint8_t, 64> kByteTag;
inline constexpr size_t kBlockBytes = 64;

/// Bit i of the result is set if `predicate` holds for byte i of `block`, `[kBlockBytes]`.
template <class Predicate>
HWY_INLINE BitMask compute_mask(const void* block, const Predicate& predicate) {
  BitMask bits = 0;
  for (size_t i = 0; i < kBlockBytes; i += hn::Lanes(kByteTag)) {
    const auto bytes = hn::LoadU(kByteTag, static_cast<const uint8_t*>(block) + i);
    bits |= hn::BitsFromMask(kByteTag, predicate(bytes)) << i;
  }
  return bits;
}

HWY_INLINE BitMask match_byte(const void* block, uint8_t value) {
  return compute_mask(block,
                      [&](auto bytes) HWY_ATTR { return hn::Eq(bytes, hn::Set(kByteTag, value)); });
}

template <unsigned kClass>
HWY_INLINE BitMask match_class(const void* classes) {
  return compute_mask(classes, [](auto bytes) HWY_ATTR {
    // Shifting the class bit to the sign bit avoids a comparison.
    const auto byte_pairs = hn::BitCast(hn::Repartition<uint16_t, decltype(kByteTag)>(), bytes);
    const auto shifted = hn::ShiftLeft<7 - std::countr_zero(kClass)>(byte_pairs);
    return hn::RebindMask(
        kByteTag, hn::IsNegative(hn::BitCast(hn::RebindToSigned<decltype(kByteTag)>(), shifted)));
  });
}

/// Bit i of the result is set if `offset + i < size`.
HWY_INLINE BitMask make_bounds_mask(size_t offset, size_t size) {
  return size - offset >= kBlockBytes ? ~BitMask{0} : (BitMask{1} << (size - offset)) - 1;
}

HWY_INLINE void classify_ascii(const char* block, uint8_t* classes) {
  for (size_t i = 0; i < kBlockBytes; i += hn::Lanes(kByteTag)) {
    const auto bytes = hn::LoadU(kByteTag, reinterpret_cast<const uint8_t*>(block) + i);
    const auto classify_range = [&](int first, int last, int byte_class) HWY_ATTR {
      const auto offset = hn::Sub(bytes, hn::Set(kByteTag, first));
      const auto is_in_range = hn::Eq(hn::Min(offset, hn::Set(kByteTag, last - first)), offset);
      return hn::IfThenElseZero(is_in_range, hn::Set(kByteTag, byte_class));
    };
    const auto alphanumeric = hn::Or3(classify_range('A', 'Z', unicode::kUpper),
                                      classify_range('a', 'z', unicode::kLower),
                                      classify_range('0', '9', unicode::kNumber));
    const auto punctuation = hn::IfThenElseZero(hn::Eq(alphanumeric, hn::Zero(kByteTag)),
                                                classify_range('!', '~', unicode::kPunctuation));
    const auto space = hn::Or(classify_range('\t', '\r', unicode::kWhitespace),
                              classify_range(' ', ' ', unicode::kWhitespace));
    hn::StoreU(hn::Or3(alphanumeric, punctuation, space), kByteTag, classes + i);
  }
}

/// Returns `[text.size() + kBlockBytes]`: the class of each byte, followed by kPastEnd padding. The
/// result is valid until the thread's next call.
inline const uint8_t* classify_bytes(std::string_view text) {
  thread_local Buffer<uint8_t> storage;
  uint8_t* classes = storage.reset(text.size());
  classify_ascii(text.data(), classes);
  for (size_t block_offset = 0; block_offset < text.size(); block_offset += kBlockBytes) {
    // A character may extend into the next block, so that block's ASCII pass must run first.
    classify_ascii(text.data() + block_offset + kBlockBytes, classes + block_offset + kBlockBytes);
    BitMask lead_bytes = compute_mask(text.data() + block_offset, [](auto bytes) HWY_ATTR {
      return hn::Ge(bytes, hn::Set(kByteTag, 0xC0));
    });
    for (lead_bytes &= make_bounds_mask(block_offset, text.size()); lead_bytes != 0;
         lead_bytes &= lead_bytes - 1) {
      const size_t offset = block_offset + std::countr_zero(lead_bytes);
      const auto [code_point, size] = unicode::decode_character(text, offset);
      const auto byte_class =
          static_cast<uint8_t>(unicode::get_properties(code_point) & kPropertyBits);
      classes[offset + size - 1] = classes[offset + size / 2] = classes[offset + (size > 1)] =
          byte_class | kContinuation;
      classes[offset] = byte_class;
    }
  }
  std::fill_n(classes + text.size(), kBlockBytes, kPastEnd);
  return classes;
}

/// Writes `base_offset` plus the index of each set bit to `kField` of consecutive `words`, and
/// returns their end. It writes up to 15 extra words, which is cheaper than a mispredicted loop
/// exit.
template <uint32_t Span::* kField>
HWY_INLINE Span* write_bit_offsets(BitMask bits, size_t base_offset, Span* words) {
  Span* const end = words + std::popcount(bits);
  do {
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; ++i, bits &= bits - 1) {
      // Setting the top bit removes the compiler's branch for a zero input.
      words[i].*kField =
          static_cast<uint32_t>(base_offset + std::countr_zero(bits | BitMask{1} << 63));
    }
    words += 16;
  } while (bits != 0);
  return end;
}

/// For contiguous words of which only `end` is set: sets each `begin` to the previous `end`.
HWY_INLINE void fill_word_begins(Span* first, const Span* last) {
  first->begin = 0;
  for (Span* word = first + 1; word < last; ++word) word->begin = word[-1].end;
}

}  // namespace gnomon::tokenizer::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
