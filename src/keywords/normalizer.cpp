#include "keywords/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <span>

#include "tokenizer/unicode.h"

namespace gnomon::keywords {
namespace {

using enum GraphemeClass;

constexpr char32_t kZeroWidthSpace = 0x200B;
constexpr char32_t kArabicTatweel = 0x640;
/// U+FDFA has the longest decomposition.
using Decomposition = std::array<utf8proc_int32_t, 18>;

constexpr bool is_in_range(char32_t code_point, char32_t first, char32_t last) {
  return code_point >= first && code_point <= last;
}

const utf8proc_property_t& get_property(char32_t code_point) {
  return *utf8proc_get_property(static_cast<utf8proc_int32_t>(code_point));
}

std::span<const utf8proc_int32_t> decompose_code_point(char32_t code_point, int options,
                                                       Decomposition& buffer) {
  const utf8proc_ssize_t size = utf8proc_decompose_char(
      static_cast<utf8proc_int32_t>(code_point), buffer.data(), std::ssize(buffer),
      static_cast<utf8proc_option_t>(options | UTF8PROC_DECOMPOSE), nullptr);
  return std::span(buffer).first(std::clamp<utf8proc_ssize_t>(size, 0, std::ssize(buffer)));
}

GraphemeClass classify_caseless_letter(char32_t letter) {
  constexpr struct {
    char32_t first;
    char32_t last;
    GraphemeClass type;
  } kRanges[] = {{0x0E00, 0x0EFF, kSoutheastAsian},  // Thai and Lao
                 {0x1000, 0x109F, kSoutheastAsian},  // Myanmar
                 {0x1100, 0x11FF, kHangul},
                 {0x1780, 0x17FF, kSoutheastAsian},  // Khmer
                 {0x3005, 0x3007, kHan},
                 {0x3040, 0x31FF, kKana},  // Includes Bopomofo.
                 {0x3400, 0x9FFF, kHan},
                 {0xF900, 0xFAFF, kHan},
                 {0x20000, 0x3FFFF, kHan}};
  for (const auto& [first, last, type] : kRanges) {
    if (is_in_range(letter, first, last)) return type;
  }
  return kCaseless;
}

GraphemeClass classify_code_point(char32_t code_point) {
  switch (get_property(code_point).category) {
    case UTF8PROC_CATEGORY_LU:
    case UTF8PROC_CATEGORY_LT:
      return kUppercase;
    case UTF8PROC_CATEGORY_LL:
      return kLowercase;
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
    case UTF8PROC_CATEGORY_NL:
      return classify_caseless_letter(code_point);
    case UTF8PROC_CATEGORY_ND:
      return kDigit;
    default:
      return kSeparator;
  }
}

/// Whether `code_point` is a combining mark, or the vowel or final consonant of a Hangul syllable.
bool extends_grapheme(char32_t code_point) {
  const auto category = get_property(code_point).category;
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC ||
         is_in_range(code_point, 0x1160, 0x11FF);
}

/// True for Latin and Greek accents, and for Hebrew and Arabic vowel points. In Cyrillic a mark
/// makes another letter (й, ї, ѓ), except in ё and as a stress accent.
bool is_optional_mark(char32_t base, char32_t mark) {
  if (is_in_range(base, 0x400, 0x52F)) {
    return (mark == 0x308 && base == U'е') || (mark == 0x301 && base != U'г' && base != U'к');
  }
  return is_in_range(mark, 0x300, 0x36F) || is_in_range(mark, 0x591, 0x5C7) ||
         is_in_range(mark, 0x64B, 0x655) || mark == 0x670;
}

/// Returns the ASCII form of a lower-case Latin letter whose stroke or ligature does not decompose.
std::string_view find_ascii_form(char32_t letter) {
  constexpr std::pair<char32_t, std::string_view> kForms[] = {
      {U'æ', "ae"}, {U'ø', "o"}, {U'đ', "d"}, {U'ħ', "h"}, {U'ı', "i"}, {U'ł', "l"}, {U'œ', "oe"}};
  for (const auto& [candidate, form] : kForms) {
    if (candidate == letter) return form;
  }
  return {};
}

}  // namespace

int64_t Normalizer::get_unicode_version() {
  char* separator = nullptr;
  const int64_t major = std::strtol(utf8proc_unicode_version(), &separator, 10);
  return 100 * major + std::strtol(separator + 1, nullptr, 10);
}

const std::vector<Grapheme>& Normalizer::normalize_text(std::string_view text) {
  decompose_text(text);
  sort_marks();
  graphemes_.clear();
  output_.clear();
  for (const CodePoint code_point : code_points_) append_code_point(code_point);
  return graphemes_;
}

std::string_view Normalizer::get_output(size_t index) const {
  const size_t end =
      index + 1 < graphemes_.size() ? graphemes_[index + 1].output_offset : output_.size();
  return std::string_view(output_).substr(0, end).substr(graphemes_[index].output_offset);
}

void Normalizer::decompose_text(std::string_view text) {
  code_points_.clear();
  Decomposition buffer;
  for (uint32_t offset = 0; offset < text.size();) {
    const auto [code_point, size] = unicode::decode_character(text, offset);
    const uint32_t begin = std::exchange(offset, offset + size);
    const auto append = [&](char32_t value) { code_points_.push_back({value, begin, offset}); };
    if (code_point < 0x80) {
      append(code_point);
    } else if (code_point >= unicode::kInvalidByteBase || code_point == kZeroWidthSpace) {
      append(' ');
    } else if (code_point != kArabicTatweel) {
      const auto values =
          decompose_code_point(code_point, UTF8PROC_COMPAT | UTF8PROC_IGNORE, buffer);
      // A symbol that decomposes into ASCII letters, such as ™, is a separate word.
      const bool is_separate_word = !values.empty() && values[0] < 0x80 &&
                                    get_property(code_point).category == UTF8PROC_CATEGORY_SO;
      if (is_separate_word) append(' ');
      for (const utf8proc_int32_t value : values) append(value);
      if (is_separate_word) append(' ');
    }
  }
}

/// Applies Unicode's canonical ordering.
void Normalizer::sort_marks() {
  const auto get_class = [](CodePoint code_point) {
    return get_property(code_point.value).combining_class;
  };
  for (auto first = code_points_.begin(); first != code_points_.end();) {
    first = std::find_if(first, code_points_.end(), get_class);
    const auto last = std::find_if_not(first, code_points_.end(), get_class);
    if (last - first > 1) std::ranges::stable_sort(first, last, {}, get_class);
    first = last;
  }
}

void Normalizer::append_code_point(CodePoint code_point) {
  const auto [value, begin, end] = code_point;
  if (extends_grapheme(value) && !graphemes_.empty() && graphemes_.back().type != kSeparator) {
    Grapheme& grapheme = graphemes_.back();
    grapheme.end = std::max(grapheme.end, end);
    if (is_optional_mark(grapheme.base, value)) return;
    grapheme.has_marks = true;
    output_ += unicode::encode_character(value);
    return;
  }
  Decomposition buffer;
  const GraphemeClass type = classify_code_point(value);
  for (const char32_t folded : decompose_code_point(value, UTF8PROC_CASEFOLD, buffer)) {
    graphemes_.push_back({type, false, folded, begin, end, output_.size()});
    const std::string_view ascii_form = find_ascii_form(folded);
    output_ += ascii_form.empty() ? unicode::encode_character(folded) : std::string(ascii_form);
  }
}

}  // namespace gnomon::keywords
