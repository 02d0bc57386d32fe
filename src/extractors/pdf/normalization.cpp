#include "extractors/pdf/normalization.h"

#include <simdutf.h>
#include <unicode/normalizer2.h>

#include <algorithm>
#include <new>

namespace gnomon::extractors::pdf {
namespace {

bool is_glyph_variant(char32_t code) {
  return (code >= 0x2E80 && code <= 0x2FDF) || (code >= 0xFB00 && code <= 0xFE1F) ||
         (code >= 0xFE30 && code <= 0xFEFC);
}

/// Replaces each run of more than five dots, as in a table of contents, by an ellipsis.
std::u32string shorten_dot_leaders(std::u32string_view text) {
  constexpr ptrdiff_t kMaxDotCount = 5;
  std::u32string output;
  while (!text.empty()) {
    const size_t begin = std::min(text.find('.'), text.size());
    const size_t end = std::min(text.find_first_not_of(U". ", begin), text.size());
    const std::u32string_view dots = text.substr(begin, end - begin);
    output += text.substr(0, begin);
    if (std::ranges::count(dots, '.') <= kMaxDotCount) {
      output += dots;
    } else {
      output += output.ends_with(' ') ? U"… " : U" … ";
    }
    text.remove_prefix(end);
  }
  return output;
}

}  // namespace

std::u32string normalize_text(std::u32string_view text) {
  if (std::ranges::all_of(text, [](char32_t code) { return code < 0x300; }))
    return std::u32string(text);
  UErrorCode error = U_ZERO_ERROR;
  const icu::Normalizer2* nfc = icu::Normalizer2::getNFCInstance(error);
  const icu::Normalizer2* nfkc = icu::Normalizer2::getNFKCInstance(error);
  if (U_FAILURE(error)) throw std::bad_alloc();
  icu::UnicodeString expanded;
  icu::UnicodeString decomposition;
  for (const char32_t code : text) {
    if (is_glyph_variant(code) && nfkc->getDecomposition(code, decomposition)) {
      expanded.append(decomposition);
    } else {
      expanded.append(static_cast<UChar32>(code));
    }
  }
  const icu::UnicodeString composed = nfc->normalize(expanded, error);
  if (U_FAILURE(error)) throw std::bad_alloc();
  std::u32string output(composed.length(), U'\0');
  output.resize(
      simdutf::convert_utf16_to_utf32(composed.getBuffer(), output.size(), output.data()));
  return output;
}

std::string to_output_text(std::u32string_view text) {
  const std::u32string normalized = shorten_dot_leaders(normalize_text(text));
  std::string output(simdutf::utf8_length_from_utf32(normalized.data(), normalized.size()), '\0');
  output.resize(
      simdutf::convert_utf32_to_utf8(normalized.data(), normalized.size(), output.data()));
  return output;
}

}  // namespace gnomon::extractors::pdf
