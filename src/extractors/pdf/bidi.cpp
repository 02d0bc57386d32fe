#include "extractors/pdf/bidi.h"

#include <unicode/ubidi.h>

#include <new>
#include <vector>

#include "extractors/pdf/characters.h"

namespace gnomon::extractors::pdf {
namespace {

/// Producers disagree on whether a mirrored glyph maps to its shape or to its meaning, so the
/// adjacent spaces decide whether a bracket opens or closes.
void orient_brackets(std::u32string& text) {
  for (size_t i = 0; i < text.size(); ++i) {
    const int type = u_getIntPropertyValue(text[i], UCHAR_BIDI_PAIRED_BRACKET_TYPE);
    const bool follows_space = i == 0 || text[i - 1] == ' ';
    const bool precedes_space = i + 1 == text.size() || is_one_of(text[i + 1], U" .,:،");
    if (follows_space != precedes_space && type == (follows_space ? U_BPT_CLOSE : U_BPT_OPEN))
      text[i] = u_getBidiPairedBracket(text[i]);
  }
}

}  // namespace

std::u32string to_logical_order(std::u32string_view visual_text, bool is_rtl_line) {
  // One UTF-16 unit per character, with the same direction, keeps the indices aligned.
  std::u16string units;
  for (const char32_t code : visual_text)
    units += code <= 0xFFFF ? static_cast<char16_t>(code) : is_rtl(code) ? u'א' : u'a';
  const icu::LocalUBiDiPointer bidi(ubidi_open());
  ubidi_setReorderingMode(bidi.getAlias(), UBIDI_REORDER_INVERSE_LIKE_DIRECT);
  UErrorCode error = U_ZERO_ERROR;
  ubidi_setPara(bidi.getAlias(), units.data(), static_cast<int32_t>(units.size()),
                is_rtl_line ? UBIDI_RTL : UBIDI_LTR, nullptr, &error);
  std::vector<int32_t> source_indices(units.size());
  ubidi_getVisualMap(bidi.getAlias(), source_indices.data(), &error);
  if (U_FAILURE(error)) throw std::bad_alloc();
  std::u32string text;
  for (const int32_t index : source_indices) text += visual_text[index];
  orient_brackets(text);
  return text;
}

}  // namespace gnomon::extractors::pdf
