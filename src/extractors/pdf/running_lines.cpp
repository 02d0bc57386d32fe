#include <array>
#include <map>
#include <unordered_set>

#include "extractors/pdf/characters.h"
#include "extractors/pdf/layout.h"

namespace gnomon::extractors::pdf {
namespace {

/// The fraction of a page's height at its top and bottom in which a running line can be.
constexpr float kMarginFraction = 0.16F;
constexpr size_t kMaxMarginLineCount = 6;
constexpr size_t kMaxNumberCount = 6;
constexpr size_t kMinRepeatCount = 3;

/// Returns the indices of the lines at the top (`sign` = 1) or bottom (-1) of `page` that are in
/// its margin, and that a blank line separates from the remaining text.
std::vector<size_t> find_margin_lines(const Page& page, float sign, const TextStyle& body) {
  if (page.lines.size() < 2) return {};
  const int direction = page.lines[page.lines.size() / 2].style.direction;
  const Box bounds = TextFrame(direction).convert_box(page.bounds);
  const auto get_depth = [&](size_t index) {
    return sign * (page.lines[index].baseline - (sign > 0 ? bounds.top : bounds.bottom));
  };
  std::vector<size_t> indices;
  for (size_t i = 0; i < page.lines.size(); ++i)
    if (page.lines[i].style.direction == direction) indices.push_back(i);
  std::ranges::stable_sort(indices, {}, get_depth);
  size_t count = 0;
  for (size_t i = 0; i + 1 < indices.size() && i < kMaxMarginLineCount; ++i) {
    const float depth = get_depth(indices[i]);
    const float size = page.lines[indices[i]].style.size;
    if (depth > kMarginFraction * (bounds.bottom - bounds.top) || size > 1.25F * body.size) break;
    if (depth - get_depth(indices[0]) > 2.8F * size) break;
    if (get_depth(indices[i + 1]) - depth > 1.7F * size) {
      count = i + 1;
      break;
    }
  }
  indices.resize(count);
  return indices;
}

/// Parses a decimal number, or a lowercase Roman numeral.
std::optional<long> parse_page_number(std::u32string_view token) {
  if (token.empty() || token.size() > 6) return std::nullopt;
  long value = 0;
  if (std::ranges::all_of(token, u_isdigit)) {
    for (const char32_t digit : token) value = 10 * value + u_charDigitValue(digit);
    return value;
  }
  long previous = 0;
  for (const char32_t letter : token) {
    const size_t index = std::u32string_view(U"ivxl").find(letter);
    if (index == token.npos) return std::nullopt;
    const long current = std::array{1, 5, 10, 50}[index];
    value += current > previous ? current - 2 * previous : current;
    previous = current;
  }
  return value;
}

/// What a running line has in common with those of other pages.
struct RunningPattern {
  long baseline;
  /// The line without its page number.
  std::u32string text;
  /// The printed page number minus the page's index, if the line has one.
  std::optional<long> number_offset;

  auto operator<=>(const RunningPattern&) const = default;
};

/// Returns the line as constant text, and once for each number in it that could count pages.
std::vector<RunningPattern> list_patterns(const Line& line, size_t page_index) {
  const std::u32string_view text = line.text;
  const long baseline = std::lround(line.baseline / 3);
  std::vector<RunningPattern> patterns = {{baseline, line.text, std::nullopt}};
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end + 1) {
    for (end = begin; end < text.size() && u_isalnum(text[end]);) ++end;
    const auto number = parse_page_number(text.substr(begin, end - begin));
    if (!number || patterns.size() > kMaxNumberCount) continue;
    const long offset = *number - static_cast<long>(page_index);
    // A number that stands apart marks a running line, even if the section title in it varies.
    const bool is_apart = line.is_tabular() && (begin == 0 || end == text.size()) &&
                          (line.has_rtl_text || line.gaps.front().offset == end ||
                           line.gaps.back().offset + 1 == begin);
    std::u32string remainder = line.text;
    remainder.erase(begin, end - begin);
    const bool has_text = std::ranges::any_of(remainder, is_letter);
    if (is_apart || !has_text) patterns.push_back({baseline, U"", offset});
    // A number above the page's own is a serial number, as on a batch of invoices.
    if (has_text && (is_apart || offset <= 1))
      patterns.push_back({baseline, std::move(remainder), offset});
  }
  return patterns;
}

}  // namespace

void remove_running_lines(std::span<Page> pages, const TextStyle& body) {
  struct Occurrence {
    size_t page_index;
    Line* line;
  };
  std::map<RunningPattern, std::vector<Occurrence>> occurrences;
  for (size_t page_index = 0; page_index < pages.size(); ++page_index) {
    for (const float sign : {1.0F, -1.0F}) {
      for (const size_t index : find_margin_lines(pages[page_index], sign, body)) {
        Line& line = pages[page_index].lines[index];
        for (RunningPattern& pattern : list_patterns(line, page_index))
          occurrences[std::move(pattern)].push_back({page_index, &line});
      }
    }
  }
  std::unordered_set<const Line*> kept_lines;
  std::vector<Line*> running_lines;
  for (const auto& [pattern, matches] : occurrences) {
    const bool is_page_number = pattern.text.empty();
    if (matches.size() < (is_page_number && pages.size() == 2 ? 2 : kMinRepeatCount)) continue;
    // A running line is on every page or every other page of a range.
    if (matches.back().page_index - matches.front().page_index >= 3 * matches.size() &&
        !is_page_number)
      continue;
    // The first occurrence of text stays, so that a title or an author is still found.
    if (!is_page_number) kept_lines.insert(matches.front().line);
    for (const Occurrence& match : matches) running_lines.push_back(match.line);
  }
  for (Line* line : running_lines)
    if (!kept_lines.contains(line)) line->text.clear();
  for (Page& page : pages)
    std::erase_if(page.lines, [](const Line& line) { return line.text.empty(); });
}

}  // namespace gnomon::extractors::pdf
