#include "extractors/pdf/paragraphs.h"

#include "extractors/pdf/characters.h"
#include "extractors/pdf/line_joiner.h"
#include "extractors/pdf/normalization.h"

namespace gnomon::extractors::pdf {
namespace {

float get_step_ems(const Line& previous, const Line& line) {
  return (line.baseline - previous.baseline) / std::max(previous.style.size, line.style.size);
}

bool overlaps_horizontally(const Line& a, const Line& b) {
  return a.left < b.right && b.left < a.right;
}

/// Returns the distance in ems between the baselines inside a paragraph.
float estimate_line_spacing(std::span<const Line> lines) {
  std::vector<float> steps;
  for (size_t i = 1; i < lines.size(); ++i) {
    const Line& previous = lines[i - 1];
    const float step = get_step_ems(previous, lines[i]);
    const bool is_wrapped = previous.get_width() > 10 * previous.style.size &&
                            !ends_sentence(previous.text) && !previous.style.is_monospace;
    if (is_wrapped && step > 0.8F && step < 2.8F &&
        has_similar_size(previous.style, lines[i].style))
      steps.push_back(step);
  }
  if (steps.empty()) return 1.3F;
  const auto quantile = steps.begin() + std::ssize(steps) / 3;
  std::ranges::nth_element(steps, quantile);
  return *quantile;
}

bool starts_list_item(const Line& line, const Line& previous) {
  const std::u32string_view text = line.text;
  if (is_one_of(text[0], U"•◦▪▫‣●○■□►▶")) return true;
  const size_t size = text.find(' ');
  if (size > 5 || !ends_sentence(previous.text)) return false;
  return size == 1 ? is_one_of(text[0], U"-–*·") : is_one_of(text[size - 1], U".)]");
}

/// Whether the first word of `line` would have fitted at the end of `previous`.
bool ends_early(const Line& previous, const Line& line, const Box& column) {
  const size_t word_size =
      is_unspaced_script(line.text[0]) ? 1 : std::min(line.text.find(' '), line.text.size());
  const float word_width = line.get_width() * word_size / line.text.size();
  const float free_width =
      previous.is_rtl ? previous.left - column.left : column.right - previous.right;
  return free_width > 1.3F * word_width + 2 * line.style.size;
}

/// Whether `line` continues a sentence, whatever its position.
bool continues_sentence(const Line& previous, const Line& line) {
  return is_lowercase(line.text[0]) && !ends_sentence(previous.text) &&
         has_similar_size(previous.style, line.style) && !line.is_tabular() &&
         (ends_with_hyphen(previous.text) || previous.get_width() > 10 * previous.style.size);
}

/// Divides the lines of one page into blocks.
class PageSegmenter {
 public:
  PageSegmenter(std::span<const Line> lines, const TextStyle& body)
      : lines_(lines), body_(body), line_spacing_(estimate_line_spacing(lines)) {
    for (size_t begin = 0, end = 0; begin < lines.size(); begin = end) {
      Box column = lines[begin].get_box();
      for (end = begin + 1; end < lines.size() && is_adjacent(lines[end - 1], lines[end]); ++end) {
        column.left = std::min(column.left, lines[end].left);
        column.right = std::max(column.right, lines[end].right);
      }
      columns_.resize(end, column);
    }
  }

  BlockKind get_kind(const Line& first_line) const {
    if (first_line.heading_level) return BlockKind::kHeading;
    return is_code(first_line) ? BlockKind::kCode : BlockKind::kProse;
  }

  /// Returns the index after the last line of the block that starts at `begin`.
  size_t find_block_end(size_t begin) const {
    const BlockKind kind = get_kind(lines_[begin]);
    size_t end = begin + 1;
    while (end < lines_.size() && continues_block(kind, end)) ++end;
    return end;
  }

 private:
  bool is_code(const Line& line) const { return line.style.is_monospace && !body_.is_monospace; }

  bool is_adjacent(const Line& previous, const Line& line) const {
    const float step = get_step_ems(previous, line);
    return step > 0 && step < 1.2F * line_spacing_ && overlaps_horizontally(previous, line) &&
           previous.style.direction == line.style.direction &&
           std::abs(previous.style.size - line.style.size) < 0.15F * previous.style.size;
  }

  bool continues_block(BlockKind kind, size_t index) const {
    const Line& previous = lines_[index - 1];
    const Line& line = lines_[index];
    if (line.starts_heading || !line.implicit_headings.empty()) return false;
    if (kind == BlockKind::kHeading) return line.heading_level.has_value();
    const float step = get_step_ems(previous, line);
    if (kind == BlockKind::kCode) return is_code(line) && step > 0 && step < 3;
    if (!is_adjacent(previous, line)) {
      const bool starts_column = step < -2 && !overlaps_horizontally(previous, line);
      const bool is_next_line = step > 0 && step < 2.6F && overlaps_horizontally(previous, line) &&
                                std::abs(line.left - previous.left) < 2 * line.style.size &&
                                !is_code(line) && !previous.is_tabular();
      return (starts_column || is_next_line || ends_with_hyphen(previous.text)) &&
             continues_sentence(previous, line);
    }
    if (line.is_tabular() || starts_list_item(line, previous)) return false;
    if (ends_with_hyphen(previous.text)) return true;
    const Box& column = columns_[index];
    if (ends_early(previous, line, column))
      return !is_code(line) && continues_sentence(previous, line);
    if (!ends_sentence(previous.text))
      return !previous.style.is_bold || line.style.is_bold || is_lowercase(line.text[0]);
    const float indent = line.is_rtl ? previous.right - line.right : line.left - previous.left;
    return !is_code(line) && indent < 0.7F * line.style.size;
  }

  std::span<const Line> lines_;
  TextStyle body_;
  float line_spacing_;
  /// For each line, the horizontal extent of the adjacent lines around it.
  std::vector<Box> columns_;
};

/// Keeps line breaks, and restores indentation and blank lines.
std::u32string join_code_lines(std::span<const Line> lines) {
  constexpr long kMaxIndent = 40;
  const float left = std::ranges::min_element(lines, {}, &Line::left)->left;
  std::u32string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Line& line = lines[i];
    if (i > 0) text += get_step_ems(lines[i - 1], line) > 1.9F ? U"\n\n" : U"\n";
    const float character_width = std::clamp(line.get_width() / line.text.size(),
                                             0.4F * line.style.size, 0.62F * line.style.size);
    text.append(std::min(std::lround((line.left - left) / character_width), kMaxIndent), ' ');
    text += line.text;
  }
  return text;
}

/// Moves the end of a word that is hyphenated across a page break to the word's first page.
void join_across_pages(Page& page, Page& next_page, const LineJoiner& joiner) {
  if (page.lines.empty() || next_page.lines.empty()) return;
  Line& last = page.lines.back();
  Line& next = next_page.lines.front();
  if (!ends_with_hyphen(last.text) || !continues_sentence(last, next) || next.heading_level) return;
  const size_t word_size = next.text.find(' ');
  joiner.append_line(last.text, std::u32string_view(next.text).substr(0, word_size));
  if (word_size != std::u32string::npos) {
    next.text.erase(0, word_size + 1);
  } else {
    next_page.lines.erase(next_page.lines.begin());
  }
}

}  // namespace

documents::StructuredText build_blocks(std::span<Page> pages, const TextStyle& body) {
  const LineJoiner joiner(pages);
  documents::StructuredTextBuilder builder;
  for (size_t page_index = 0; page_index < pages.size(); ++page_index) {
    if (page_index + 1 < pages.size())
      join_across_pages(pages[page_index], pages[page_index + 1], joiner);
    builder.set_page(page_index + 1);
    const std::span<const Line> lines = pages[page_index].lines;
    const PageSegmenter segmenter(lines, body);
    for (size_t begin = 0, end = 0; begin < lines.size(); begin = end) {
      end = segmenter.find_block_end(begin);
      const std::span<const Line> block = lines.subspan(begin, end - begin);
      for (const Heading& heading : block[0].implicit_headings)
        builder.headings().push_heading(heading.level, to_output_text(heading.title));
      const BlockKind kind = segmenter.get_kind(block[0]);
      std::u32string text;
      if (kind == BlockKind::kCode) {
        text = join_code_lines(block);
      } else {
        for (const Line& line : block) joiner.append_line(text, line.text);
      }
      if (kind == BlockKind::kHeading) {
        builder.add_heading(*block[0].heading_level, to_output_text(text));
      } else {
        builder.add_block(kind, to_output_text(text));
      }
    }
  }
  return builder.finish();
}

}  // namespace gnomon::extractors::pdf
