#include <map>
#include <utility>

#include "extractors/pdf/bidi.h"
#include "extractors/pdf/characters.h"
#include "extractors/pdf/layout.h"

namespace gnomon::extractors::pdf {
namespace {

constexpr char32_t kSoftHyphen = 0xAD;

/// Whether `glyph` is an enlarged initial, which extends below the line that `next` continues.
bool is_drop_cap(const Glyph& glyph, const Glyph& next) {
  return u_isupper(glyph.code) && glyph.style.size > 1.8F * next.style.size &&
         std::abs(next.left - glyph.right) < next.style.size &&
         glyph.baseline - next.baseline > 0.5F * next.style.size &&
         glyph.baseline - next.baseline < glyph.style.size;
}

/// Returns the number of leading glyphs that form one line.
size_t count_line_glyphs(std::span<const Glyph> glyphs, bool allows_backward_jumps) {
  size_t count = glyphs.size() > 1 && is_drop_cap(glyphs[0], glyphs[1]) ? 2 : 1;
  // The latest glyph that is not a superscript or subscript.
  const Glyph* anchor = &glyphs[count - 1];
  for (; count < glyphs.size(); ++count) {
    const Glyph& glyph = glyphs[count];
    const float em = std::max(glyph.style.size, anchor->style.size);
    const float baseline_shift = std::abs(glyph.baseline - anchor->baseline);
    if (glyph.style.direction != anchor->style.direction) break;
    if (baseline_shift > (is_mark(glyph.code) ? 1 : 0.55F) * em) break;
    if (!allows_backward_jumps && glyph.right < glyphs[count - 1].left - 2 * em) break;
    if (!is_mark(glyph.code) && (glyph.style.size >= 0.95F * em || baseline_shift < 0.1F * em))
      anchor = &glyph;
  }
  return count;
}

bool is_superscript(const Glyph& glyph, const Glyph& base) {
  return glyph.style.size < 0.85F * base.style.size &&
         base.baseline - glyph.baseline > 0.25F * base.style.size;
}

/// Returns the median gap between glyphs, which is positive in letter-spaced text.
float estimate_letter_spacing(std::span<const Glyph> glyphs) {
  std::vector<float> gaps = {0};
  for (size_t i = 1; i < glyphs.size(); ++i) gaps.push_back(glyphs[i].left - glyphs[i - 1].right);
  const auto median = gaps.begin() + (std::ssize(gaps) - 1) / 2;
  std::ranges::nth_element(gaps, median);
  return std::max(*median, 0.0F);
}

/// Whether the gap before `glyphs[index]` is inside a letter-spaced word: it is narrower than a
/// space, and similar to an adjacent gap. LaTeX's listings space each word differently.
bool is_letter_spacing(std::span<const Glyph> glyphs, size_t index) {
  const auto get_gap_ems = [&](size_t i) {
    return (glyphs[i].left - glyphs[i - 1].right) / glyphs[index].style.size;
  };
  const auto is_similar = [&](size_t i) {
    return i > 0 && i < glyphs.size() && std::abs(get_gap_ems(i) - get_gap_ems(index)) < 0.07F;
  };
  return is_letter(glyphs[index - 1].code) && is_letter(glyphs[index].code) &&
         get_gap_ems(index) < 0.22F && (is_similar(index - 1) || is_similar(index + 1));
}

/// Whether a space separates `glyphs[index]` from the previous glyph in a left-to-right line.
bool has_space_before(std::span<const Glyph> glyphs, size_t index, float letter_spacing_ems) {
  const Glyph& previous = glyphs[index - 1];
  const Glyph& glyph = glyphs[index];
  const float gap_ems =
      (glyph.left - previous.right) / std::max(glyph.style.size, previous.style.size);
  if (glyph.separator == Separator::kSpace || gap_ems >= kMinGapEms) return true;
  if (is_mark(glyph.code) || (is_cjk(previous.code) && is_cjk(glyph.code))) return false;
  if (letter_spacing_ems >= 0.05F && is_letter_spacing(glyphs, index)) return false;
  if (glyph.separator == Separator::kInferredSpace) return true;
  // PDFium expects a wider space before a monospaced glyph than justified text has.
  const bool starts_code = glyph.style.is_monospace && !previous.style.is_monospace &&
                           is_letter(previous.code) && is_letter(glyph.code);
  const bool has_separator = glyph.separator != Separator::kNone || starts_code;
  if (gap_ems > (has_separator ? 0.1F : letter_spacing_ems + 0.18F)) return true;
  // The text of a table cell overflows into the next cell. A ligature's letters share one box.
  if (gap_ems < -0.7F && glyph.left < previous.left - 0.1F * glyph.style.size) return true;
  // A footnote's number is not part of the adjacent word, unlike the exponent of a short symbol.
  if (index == 1 && is_superscript(previous, glyph)) return true;
  constexpr size_t kMinWordSize = 4;
  return is_digit(glyph.code) && is_superscript(glyph, previous) && index >= kMinWordSize &&
         std::ranges::all_of(
             glyphs.subspan(index - kMinWordSize + 1, kMinWordSize - 1), [](const Glyph& letter) {
               return is_letter(letter.code) && letter.separator == Separator::kNone;
             });
}

/// TeX draws an accented letter as a spacing accent and a letter. Returns the combining mark, or 0.
char32_t find_combining_accent(const Glyph& accent, const Glyph& base) {
  constexpr std::u32string_view kSpacing = U"`´ˆ˜¯˘˙¨˚˝ˇ¸˛";
  constexpr std::u32string_view kCombining =
      U"\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030A\u030B\u030C\u0327\u0328";
  if (accent.code != '`' && accent.code < 0xA8) return 0;
  const size_t index = kSpacing.find(accent.code);
  const float center = (accent.left + accent.right) / 2;
  const bool is_over_letter = center > base.left && center < base.right && is_letter(base.code);
  return index != kSpacing.npos && is_over_letter ? kCombining[index] : 0;
}

void combine_accents(std::vector<Glyph>& glyphs) {
  for (size_t i = 0; i + 1 < glyphs.size(); ++i) {
    Glyph& first = glyphs[i];
    Glyph& second = glyphs[i + 1];
    const char32_t trailing_mark = find_combining_accent(second, first);
    const char32_t mark = trailing_mark != 0 ? trailing_mark : find_combining_accent(first, second);
    if (mark == 0) continue;
    if (trailing_mark == 0) {
      second.separator = first.separator;
      first = second;
    }
    if (first.code == U'ı') first.code = 'i';
    second = first;
    second.code = mark;
    second.separator = Separator::kNone;
  }
}

/// PDFium reorders bidirectional text by words, and reverses the letters of a ligature. This
/// restores the order on the page, in which a right-to-left letter follows its marks.
void sort_in_visual_order(std::vector<Glyph>& glyphs) {
  // Afterwards, `separator` describes the left side of each glyph.
  for (size_t i = 1; i < glyphs.size(); ++i) {
    if (glyphs[i].left < glyphs[i - 1].left && glyphs[i].separator != Separator::kNone)
      glyphs[i - 1].separator = std::exchange(glyphs[i].separator, Separator::kNone);
  }
  std::ranges::stable_sort(glyphs, {}, [](const Glyph& glyph) { return glyph.left + glyph.right; });
  for (size_t i = 0; i + 1 < glyphs.size(); ++i) {
    Glyph& first = glyphs[i];
    Glyph& second = glyphs[i + 1];
    const bool is_lam_alef =
        first.code == U'ل' && is_one_of(second.code, U"اأإآ") && first.left == second.left;
    const bool is_mark_of_first = is_rtl(first.code) && is_mark(second.code) &&
                                  (second.left + second.right) / 2 < first.right - 0.01F;
    if (is_lam_alef || is_mark_of_first) std::swap(first, second);
  }
}

/// Whether a space separates two glyphs that are in visual order.
bool has_visual_space(const Glyph& left, const Glyph& right, float gap_ems) {
  const auto is_footnote_number = [](const Glyph& glyph, const Glyph& base) {
    return u_isdigit(glyph.code) && is_letter(base.code) && is_superscript(glyph, base);
  };
  const bool changes_direction =
      is_letter(left.code) && is_letter(right.code) && is_rtl(left.code) != is_rtl(right.code);
  return gap_ems > (right.separator == Separator::kNone ? 0.12F : 0.02F) || changes_direction ||
         is_footnote_number(left, right) || is_footnote_number(right, left);
}

/// Sets every field except `text` and `gaps`.
Line measure_line(std::span<const Glyph> glyphs) {
  std::vector<const Glyph*> by_size;
  by_size.reserve(glyphs.size());
  size_t bold_count = 0, monospace_count = 0, rtl_count = 0, letter_count = 0;
  Line line{.text = {}, .style = {}, .left = glyphs[0].left, .right = glyphs[0].right};
  for (const Glyph& glyph : glyphs) {
    by_size.push_back(&glyph);
    bold_count += glyph.style.is_bold;
    monospace_count += glyph.style.is_monospace;
    rtl_count += is_rtl(glyph.code);
    letter_count += is_letter(glyph.code);
    line.left = std::min(line.left, glyph.left);
    line.right = std::max(line.right, glyph.right);
  }
  const auto median = by_size.begin() + std::ssize(by_size) / 2;
  std::ranges::nth_element(by_size, median, {},
                           [](const Glyph* glyph) { return glyph->style.size; });
  line.baseline = (*median)->baseline;
  line.style = (*median)->style;
  line.style.is_bold = bold_count >= 0.9 * glyphs.size();
  line.style.is_monospace = monospace_count >= 0.9 * glyphs.size();
  line.has_rtl_text = rtl_count > 0;
  line.is_rtl = 2 * rtl_count > letter_count;
  return line;
}

Line build_line(std::vector<Glyph> glyphs) {
  Line line = measure_line(glyphs);
  line.has_rtl_text ? sort_in_visual_order(glyphs) : combine_accents(glyphs);
  line.text.reserve(glyphs.size() * 5 / 4);
  const float letter_spacing_ems =
      std::min(estimate_letter_spacing(glyphs) / line.style.size, 0.3F);
  float right = glyphs[0].right;
  for (size_t i = 0; i < glyphs.size(); ++i) {
    const Glyph& glyph = glyphs[i];
    const float gap_ems = (glyph.left - right) / line.style.size;
    if (i > 0 && (line.has_rtl_text ? has_visual_space(glyphs[i - 1], glyph, gap_ems)
                                    : has_space_before(glyphs, i, letter_spacing_ems))) {
      if (gap_ems >= kMinGapEms) line.gaps.push_back({line.text.size(), right, glyph.left});
      line.text += ' ';
    }
    // A soft hyphen that is drawn is a visible hyphen.
    line.text += glyph.code == kSoftHyphen ? U'-' : glyph.code;
    right = std::max(right, glyph.right);
  }
  if (line.has_rtl_text) line.text = to_logical_order(line.text, line.is_rtl);
  return line;
}

}  // namespace

std::vector<Line> build_lines(std::span<const Glyph> glyphs) {
  const bool has_rtl_text = std::ranges::any_of(glyphs, is_rtl, &Glyph::code);
  std::vector<Line> lines;
  while (!glyphs.empty()) {
    const size_t count = count_line_glyphs(glyphs, has_rtl_text);
    lines.push_back(build_line({glyphs.begin(), glyphs.begin() + count}));
    glyphs = glyphs.subspan(count);
  }
  return lines;
}

TextStyle find_body_style(std::span<const Page> pages) {
  std::map<long, size_t> count_by_size;
  size_t total_count = 0, bold_count = 0, monospace_count = 0;
  for (const Page& page : pages) {
    for (const Line& line : page.lines) {
      count_by_size[std::lround(line.style.size * 10)] += line.text.size();
      total_count += line.text.size();
      bold_count += line.style.is_bold ? line.text.size() : 0;
      monospace_count += line.style.is_monospace ? line.text.size() : 0;
    }
  }
  if (total_count == 0) return {};
  const auto mode =
      std::ranges::max_element(count_by_size, {}, [](auto pair) { return pair.second; });
  return {.size = mode->first / 10.0F,
          .is_bold = 2 * bold_count > total_count,
          .is_monospace = monospace_count > 0.8 * total_count};
}

}  // namespace gnomon::extractors::pdf
