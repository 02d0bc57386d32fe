#include <unicode/utf16.h>

#include <utility>

#include "documents/ascii.h"
#include "extractors/pdf/characters.h"
#include "extractors/pdf/reader.h"

namespace gnomon::extractors::pdf {
namespace {

/// Coordinates are clamped to this, which keeps later arithmetic finite.
constexpr float kMaxCoordinate = 1e6;

float clamp_coordinate(double value) {
  return std::isnan(value) ? 0 : std::clamp<double>(value, -kMaxCoordinate, kMaxCoordinate);
}

/// Font descriptors rarely have correct flags, so the font's name gives its style.
TextStyle read_style(pdfium::TextPage* text, int index) {
  char buffer[128] = "";
  FPDFText_GetFontInfo(text, index, buffer, sizeof buffer, nullptr);
  const std::string full_name = documents::to_lower_ascii(buffer);
  // A subset's name starts with six random letters and a plus sign.
  const std::string_view name = std::string_view(full_name).substr(full_name.find('+') + 1);
  const auto contains_any = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(parts, [&](auto part) { return name.find(part) != name.npos; });
  };
  pdfium::Matrix matrix{1, 0, 0, 1, 0, 0};
  FPDFText_GetMatrix(text, index, &matrix);
  const double font_size = FPDFText_GetFontSize(text, index);
  const float angle = clamp_coordinate(std::atan2(matrix.b * font_size, matrix.a * font_size));
  // The skew of a scanned page's text layer is not a direction of its own.
  constexpr int kDirectionStep = 15;
  const int step_count = std::lround(angle * 180 / std::numbers::pi / kDirectionStep);
  return {.size = std::max(clamp_coordinate(std::abs(font_size) * std::hypot(matrix.c, matrix.d)),
                           0.01F),
          .direction = (step_count * kDirectionStep + 360) % 360,
          .is_bold = contains_any({"bold", "black", "heavy", "demi", "-medi", "cmbx", "sfbx"}),
          .is_monospace = contains_any({"mono", "courier", "consol", "menlo", "monl", "cmtt",
                                        "cmsltt", "sftt", "typewriter", "sourcecode"}) &&
                          !contains_any({"monotype"})};
}

/// Control characters, private use characters and U+FFFD stand for glyphs with no Unicode mapping.
bool is_text_character(char32_t code) {
  if (code < 0x7F) return code > ' ';
  const int8_t type = code <= UCHAR_MAX_VALUE ? u_charType(code) : int8_t{U_UNASSIGNED};
  return type != U_UNASSIGNED && type != U_CONTROL_CHAR && type != U_PRIVATE_USE_CHAR &&
         type != U_SURROGATE && code != 0xFFFD && code != 0xFEFF &&
         !u_hasBinaryProperty(code, UCHAR_BIDI_CONTROL);
}

/// TeX's bitmap fonts have no Unicode mapping, and have ff, fi, fl, ffi and ffl at 0x0B (OT1
/// encoding) or 0x1B (T1). Returns 0 for another code.
char32_t decode_tex_ligature(pdfium::TextPage* text, int index, char32_t code) {
  if (code >= ' ' || (code & 0xF) < 0xB || FPDFText_IsGenerated(text, index) != 0) return 0;
  const bool is_in_word = is_lowercase(FPDFText_GetUnicode(text, index - 1)) ||
                          is_lowercase(FPDFText_GetUnicode(text, index + 1));
  return is_in_word ? 0xFB00 + (code & 0xF) - 0xB : 0;
}

/// A glyph in page coordinates.
struct PageGlyph {
  Glyph glyph;
  Box box;
  float x;
  float y;
};

std::vector<PageGlyph> read_page_glyphs(pdfium::TextPage* text) {
  const int count = FPDFText_CountChars(text);
  std::vector<PageGlyph> glyphs;
  glyphs.reserve(std::max(count, 0));
  Separator separator = Separator::kNone;
  const pdfium::PageObject* styled_object = nullptr;
  TextStyle style;
  double space_x = 0, space_y = 0;
  for (int i = 0; i < count; ++i) {
    char32_t code = FPDFText_GetUnicode(text, i);
    if (U16_IS_LEAD(code) && U16_IS_TRAIL(FPDFText_GetUnicode(text, i + 1)))
      code = U16_GET_SUPPLEMENTARY(code, FPDFText_GetUnicode(text, i + 1));
    if (code == pdfium::kLineEndHyphen) code = '-';
    if (const char32_t ligature = decode_tex_ligature(text, i, code)) code = ligature;
    if (u_isUWhiteSpace(code)) {
      if (FPDFText_IsGenerated(text, i) == 0) {
        if (separator != Separator::kSpace) FPDFText_GetCharOrigin(text, i, &space_x, &space_y);
        separator = Separator::kSpace;
      } else if (separator == Separator::kNone) {
        separator = code == ' ' ? Separator::kInferredSpace : Separator::kInferredLineBreak;
      }
      continue;
    }
    if (!is_text_character(code)) continue;
    if (const auto* object = FPDFText_GetTextObject(text, i); object != styled_object) {
      styled_object = object;
      style = read_style(text, i);
    }
    double x = 0, y = 0;
    FPDFText_GetCharOrigin(text, i, &x, &y);
    if (separator == Separator::kSpace && std::hypot(x - space_x, y - space_y) < 0.08 * style.size)
      separator = Separator::kZeroWidthSpace;
    pdfium::Rectangle box{};
    FPDFText_GetLooseCharBox(text, i, &box);
    glyphs.push_back({{code, std::exchange(separator, Separator::kNone), style},
                      {clamp_coordinate(box.left), clamp_coordinate(box.right),
                       clamp_coordinate(box.top), clamp_coordinate(box.bottom)},
                      clamp_coordinate(x),
                      clamp_coordinate(y)});
  }
  return glyphs;
}

/// In vertical Chinese or Japanese, upright glyphs advance downwards.
bool is_vertical_writing(std::span<const PageGlyph> glyphs) {
  ptrdiff_t vertical_excess = 0;
  for (size_t i = 1; i < glyphs.size(); ++i) {
    const PageGlyph& previous = glyphs[i - 1];
    const PageGlyph& current = glyphs[i];
    const TextStyle& style = current.glyph.style;
    const bool is_below = std::abs(current.x - previous.x) < 0.3F * style.size &&
                          previous.y - current.y > 0.5F * style.size &&
                          previous.y - current.y < 1.5F * style.size;
    vertical_excess += is_below && style.direction == 0 && is_cjk(current.glyph.code) ? 1 : -1;
  }
  return vertical_excess > 0;
}

/// A Type 3 font's nominal size is arbitrary. Glyphs are about half an em wide.
void correct_font_sizes(std::span<Glyph> glyphs) {
  double width_sum = 0, size_sum = 0;
  for (const Glyph& glyph : glyphs) {
    width_sum += glyph.right - glyph.left;
    size_sum += glyph.style.size;
  }
  if (width_sum == 0 || (width_sum > 0.1 * size_sum && width_sum < 2 * size_sum)) return;
  for (Glyph& glyph : glyphs)
    glyph.style.size =
        std::max(clamp_coordinate(2 * glyph.style.size * width_sum / size_sum), 0.01F);
}

}  // namespace

std::vector<Glyph> read_glyphs(pdfium::TextPage* text) {
  const std::vector<PageGlyph> page_glyphs = read_page_glyphs(text);
  const bool is_vertical = is_vertical_writing(page_glyphs);
  std::vector<Glyph> glyphs;
  glyphs.reserve(page_glyphs.size());
  TextFrame frame(0);
  int frame_direction = 0;
  for (auto [glyph, page_box, x, y] : page_glyphs) {
    if (is_vertical && glyph.style.direction == 0) glyph.style.direction = 270;
    if (glyph.style.direction != frame_direction) {
      frame_direction = glyph.style.direction;
      frame = TextFrame(frame_direction);
    }
    const Box box = frame.convert_box(page_box);
    // The box includes ink that overhangs the origin, and would hide a space.
    glyph.left = is_mark(glyph.code)
                     ? box.left
                     : std::clamp(frame.get_x(x, y), box.left, (box.left + box.right) / 2);
    glyph.right = box.right;
    glyph.baseline = frame.get_y(x, y);
    glyphs.push_back(glyph);
  }
  correct_font_sizes(glyphs);
  return glyphs;
}

}  // namespace gnomon::extractors::pdf
