#include "service/text_layout.h"

#include <fmt/format.h>

#include <algorithm>

#include "support/graphemes.h"

namespace gnomon::service {
namespace {

constexpr std::string_view kEllipsis = "…";
constexpr size_t kMinRowWidth = 16;
/// A line is broken at a space that is within this many graphemes, and otherwise inside a word.
constexpr size_t kMaxWordLength = 16;

/// A line whose positions are indices of graphemes.
class MeasuredLine {
 public:
  explicit MeasuredLine(const SnippetLine& line)
      : line_(line), graphemes_(split_graphemes(line.text)), columns_{0} {
    for (const Grapheme& grapheme : graphemes_)
      columns_.push_back(columns_.back() + grapheme.width);
  }

  size_t size() const { return graphemes_.size(); }
  size_t get_width(size_t begin, size_t end) const { return columns_[end] - columns_[begin]; }

  /// Returns the first grapheme that starts at or after `column`.
  size_t find_column(size_t column) const {
    return std::min<size_t>(std::ranges::lower_bound(columns_, column) - columns_.begin(), size());
  }

  size_t skip_spaces(size_t index) const {
    while (index < size() && is_space(index)) ++index;
    return index;
  }

  /// Returns the start of the `width` columns that contain the most relevant highlights.
  size_t select_start(size_t width) const {
    if (get_width(0, size()) <= width) return 0;
    const auto [begin, end] = find_best_highlights(width * 2 / 3);
    if (columns_[end] + 2 <= width) return 0;
    const size_t leading_width = std::min(columns_[begin], width / 4);
    const size_t start = find_column(
        std::min(columns_[begin] - leading_width, columns_.back() - width + kMaxWordLength / 4));
    for (size_t i = start; i > 0 && i <= begin && get_width(start, i) <= leading_width / 2; ++i) {
      if (is_space(i - 1)) return skip_spaces(i);
    }
    return start;
  }

  /// Returns the end of a row that starts at `begin` and has at most `width` columns.
  size_t find_row_end(size_t begin, size_t width) const {
    if (get_width(begin, size()) <= width) return size();
    const size_t end = std::max(find_column(columns_[begin] + width + 1) - 1, begin + 1);
    for (size_t i = std::min(end, size() - 1); i > begin && i + kMaxWordLength > end; --i) {
      if (is_space(i) && !is_space(i - 1)) return i;
    }
    return end;
  }

  std::string format_range(size_t begin, size_t end, const TextLayout& layout) const {
    std::string output;
    const auto join_until = [&](size_t offset) {
      std::string text;
      for (; begin < end && graphemes_[begin].offset < offset; ++begin)
        text += graphemes_[begin].text;
      return text;
    };
    for (const Highlight& highlight : line_.highlights) {
      output += join_until(highlight.begin);
      output += layout.apply_color(join_until(highlight.end), TextRole::kHighlight);
    }
    return output + join_until(SIZE_MAX);
  }

 private:
  bool is_space(size_t index) const {
    return graphemes_[index].text == " " || graphemes_[index].text == "\t";
  }

  size_t find_offset(size_t offset) const {
    return std::ranges::lower_bound(graphemes_, offset, {}, &Grapheme::offset) - graphemes_.begin();
  }

  /// Returns the range of the best group of highlights that fits in `width` columns. Without
  /// highlights, it is the empty range after the indentation.
  std::pair<size_t, size_t> find_best_highlights(size_t width) const {
    const std::span<const Highlight> highlights = line_.highlights;
    std::pair best_range(skip_spaces(0), skip_spaces(0));
    size_t best_score = 0;
    for (size_t first = 0, last = 0; first < highlights.size(); ++first) {
      const size_t begin = find_offset(highlights[first].begin);
      last = std::max(last, first);
      while (last + 1 < highlights.size() &&
             get_width(begin, find_offset(highlights[last + 1].end)) <= width)
        ++last;
      const size_t score =
          score_highlights(line_.text, highlights.subspan(first, last + 1 - first));
      if (score <= best_score) continue;
      best_score = score;
      best_range = {begin, find_offset(highlights[last].end)};
    }
    return best_range;
  }

  const SnippetLine& line_;
  std::vector<Grapheme> graphemes_;
  /// The start column of each grapheme, and then the total width.
  std::vector<size_t> columns_;
};

}  // namespace

std::string TextLayout::apply_color(std::string_view text, TextRole role) const {
  // In the order of TextRole.
  constexpr const char* kSgrParameters[] = {"35", "32", "2", "1", "1;31", "33"};
  if (!uses_color || text.empty()) return std::string(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kSgrParameters[static_cast<int>(role)], text);
}

std::vector<std::string> TextLayout::format_rows(const SnippetLine& line, size_t margin) const {
  const size_t row_count = wraps_lines ? line.row_count : 1;
  const size_t row_width =
      (std::max(width, margin + kMinRowWidth) - margin) * (line.row_count / row_count);
  const MeasuredLine measured(line);
  const size_t indentation_size =
      std::min(measured.skip_spaces(0), measured.find_column(row_width / 4));
  const std::string indentation = measured.format_range(0, indentation_size, *this);
  const size_t text_width = row_width - measured.get_width(0, indentation_size);

  // Wrapping at spaces leaves a part of each row unused.
  const size_t usable_width =
      row_width + (row_count - 1) * (text_width - std::min(text_width, kMaxWordLength));
  const bool is_fitting_at_start = measured.select_start(usable_width) <= indentation_size;
  size_t begin = is_fitting_at_start
                     ? indentation_size
                     : std::max(indentation_size,
                                measured.select_start(usable_width - (row_width - text_width)));
  std::vector<std::string> rows;
  do {
    const bool is_truncated_at_start =
        rows.empty() && (line.is_truncated_at_start || begin > indentation_size);
    const size_t available_width = text_width - is_truncated_at_start;
    const bool is_last_row = rows.size() + 1 == row_count;
    const bool has_final_ellipsis =
        line.is_truncated_at_end ||
        (is_last_row && measured.get_width(begin, measured.size()) > available_width);
    const size_t end = measured.find_row_end(begin, available_width - has_final_ellipsis);
    rows.push_back(fmt::format("{}{}{}", indentation, is_truncated_at_start ? kEllipsis : "",
                               measured.format_range(begin, end, *this)));
    begin = measured.skip_spaces(end);
  } while (begin < measured.size() && rows.size() < row_count);
  if (begin < measured.size() || line.is_truncated_at_end) rows.back() += kEllipsis;
  return rows;
}

}  // namespace gnomon::service
