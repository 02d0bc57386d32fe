#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>
#include <span>
#include <string>
#include <vector>

/// The stages between a PDF's glyphs and its blocks. Lengths are in points; an em is the font size.
namespace gnomon::extractors::pdf {

/// A rectangle in the frame of a writing direction: x follows the text, and y grows towards the
/// next line. The layout of rotated text is therefore that of upright text.
struct Box {
  float left = 0;
  float right = 0;
  float top = 0;
  float bottom = 0;
};

/// Converts page coordinates, in which y grows upwards, to the frame of `direction`.
class TextFrame {
 public:
  /// `direction` is in degrees, counterclockwise from the page's x axis.
  explicit TextFrame(int direction)
      : cosine_(std::cos(direction * std::numbers::pi_v<float> / 180)),
        sine_(std::sin(direction * std::numbers::pi_v<float> / 180)) {}

  float get_x(float x, float y) const { return x * cosine_ + y * sine_; }
  float get_y(float x, float y) const { return x * sine_ - y * cosine_; }
  Box convert_box(const Box& box) const {
    const float xs[] = {get_x(box.left, box.top), get_x(box.right, box.bottom)};
    const float ys[] = {get_y(box.left, box.top), get_y(box.right, box.bottom)};
    return {std::min(xs[0], xs[1]), std::max(xs[0], xs[1]), std::min(ys[0], ys[1]),
            std::max(ys[0], ys[1])};
  }

 private:
  float cosine_;
  float sine_;
};

struct TextStyle {
  float size = 1;
  int direction = 0;
  bool is_bold = false;
  bool is_monospace = false;
};

/// What PDFium found or inferred before a glyph.
enum class Separator {
  kNone,
  kSpace,
  /// Ghostscript kerns with a space whose width the word spacing cancels.
  kZeroWidthSpace,
  kInferredSpace,
  kInferredLineBreak,
};

struct Glyph {
  char32_t code = 0;
  Separator separator = Separator::kNone;
  TextStyle style = {};
  float left = 0;
  float right = 0;
  float baseline = 0;
};

/// A space of at least `kMinGapEms` inside a line: a column gutter, a tab or a cell boundary.
struct Gap {
  /// The index of the space in `Line::text`. Meaningless in a right-to-left line.
  size_t offset;
  float left;
  float right;
};
inline constexpr float kMinGapEms = 0.9F;

struct Heading {
  size_t level;
  std::u32string title;
};

struct Line {
  /// In logical order. Never empty.
  std::u32string text;
  /// The style of most glyphs.
  TextStyle style;
  float left = 0;
  float right = 0;
  float baseline = 0;
  bool has_rtl_text = false;
  bool is_rtl = false;
  std::vector<Gap> gaps = {};
  /// Set on each line of a heading.
  std::optional<size_t> heading_level = {};
  bool starts_heading = false;
  /// Outline entries that start here, and whose titles are not on the page.
  std::vector<Heading> implicit_headings = {};

  float get_width() const { return right - left; }
  Box get_box() const {
    return {left, right, baseline - 0.7F * style.size, baseline + 0.1F * style.size};
  }
  /// Whether a gap is too wide for justified text.
  bool is_tabular() const {
    return std::ranges::any_of(gaps,
                               [&](Gap gap) { return gap.right - gap.left > 2 * style.size; });
  }
};

struct Page {
  std::vector<Line> lines;
  /// In page coordinates.
  Box bounds;
};

struct OutlineEntry {
  Heading heading;
  size_t page_index;
  /// In page coordinates.
  std::optional<float> y;
};

inline bool has_similar_size(const TextStyle& a, const TextStyle& b) {
  return std::abs(a.size - b.size) <= 0.08F * std::max(a.size, b.size);
}

/// Groups glyphs that are consecutive in the content stream and share a baseline.
std::vector<Line> build_lines(std::span<const Glyph> glyphs);
/// Returns the style of most of the text.
TextStyle find_body_style(std::span<const Page> pages);
/// Removes page numbers, and running headers and footers.
void remove_running_lines(std::span<Page> pages, const TextStyle& body);
/// Sorts lines that are in content stream order, and splits those that span columns.
void sort_in_reading_order(std::vector<Line>& lines);
/// Sets the heading fields of lines, from the outline or else from their style.
void mark_headings(std::span<Page> pages, std::span<const OutlineEntry> outline,
                   const TextStyle& body);

}  // namespace gnomon::extractors::pdf
