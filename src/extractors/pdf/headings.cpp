#include "extractors/pdf/characters.h"
#include "extractors/pdf/layout.h"
#include "extractors/pdf/normalization.h"

namespace gnomon::extractors::pdf {
namespace {

constexpr size_t kMaxHeadingLineCount = 3;
constexpr size_t kMaxHeadingSize = 200;
/// The longest label, such as "appendixb", that a page has before an outline entry's title.
constexpr size_t kMaxLabelSize = 12;
/// Matching takes time in proportion to a page's entries times its lines.
constexpr size_t kMaxEntriesPerPage = 100;

/// Returns only the letters and digits, case-folded.
std::u32string make_title_key(std::u32string_view text) {
  std::u32string key;
  for (const char32_t code : normalize_text(text))
    if (u_isalnum(code)) key += fold_case(code);
  return key;
}

void mark_heading(std::span<Line> lines, size_t level) {
  for (Line& line : lines) line.heading_level = level;
  lines[0].starts_heading = true;
}

/// Returns the unmarked lines that spell `title`: the largest ones, and of those the ones that
/// are closest to `y`. `keys` has the title key of each line.
std::span<Line> find_title_lines(std::span<Line> lines, std::span<const std::u32string> keys,
                                 const OutlineEntry& entry) {
  const std::u32string title_key = make_title_key(entry.heading.title);
  std::span<Line> best;
  std::tuple<long, size_t, float> best_score;
  for (size_t begin = 0; begin < lines.size() && !title_key.empty(); ++begin) {
    std::u32string key;
    for (size_t end = begin; end < std::min(lines.size(), begin + kMaxHeadingLineCount); ++end) {
      if (lines[end].heading_level || !has_similar_size(lines[begin].style, lines[end].style) ||
          key.size() + keys[end].size() > title_key.size() + kMaxLabelSize)
        break;
      key += keys[end];
      // The label is a number or a word in the first line, which also starts the title.
      const size_t label_size = key.size() - title_key.size();
      if (!key.ends_with(title_key) || label_size >= keys[begin].size()) continue;
      const bool is_numbered =
          label_size <= 1 || std::ranges::any_of(key.substr(0, label_size), u_isdigit);
      const Line& line = lines[begin];
      const std::tuple score(std::lround(2 * line.style.size),
                             line.style.is_bold + size_t{is_numbered},
                             entry.y ? -std::abs(line.baseline + *entry.y) : 0);
      if ((is_numbered || line.style.is_bold) && (best.empty() || score > best_score)) {
        best = lines.subspan(begin, end + 1 - begin);
        best_score = score;
      }
    }
  }
  return best;
}

/// Returns the first line below the entry's destination, on its page or a later one.
Line* find_destination_line(std::span<Page> pages, const OutlineEntry& entry) {
  for (Line& line : pages[entry.page_index].lines)
    if (!entry.y || line.style.direction != 0 || line.baseline >= -*entry.y - 1) return &line;
  for (Page& page : pages.subspan(entry.page_index + 1)
                        .first(std::min<size_t>(pages.size() - entry.page_index - 1, 4)))
    if (!page.lines.empty()) return &page.lines.front();
  return nullptr;
}

/// Returns the number of entries whose title is on their page.
size_t mark_outline_headings(std::span<Page> pages, std::span<const OutlineEntry> outline) {
  std::vector<std::vector<const OutlineEntry*>> entries_by_page(pages.size());
  for (const OutlineEntry& entry : outline) {
    auto& entries = entries_by_page[entry.page_index];
    if (entries.size() < kMaxEntriesPerPage) entries.push_back(&entry);
  }
  size_t matched_count = 0;
  for (size_t page_index = 0; page_index < pages.size(); ++page_index) {
    if (entries_by_page[page_index].empty()) continue;
    std::vector<Line>& lines = pages[page_index].lines;
    std::vector<std::u32string> keys;
    keys.reserve(lines.size());
    for (const Line& line : lines) keys.push_back(make_title_key(line.text));
    for (const OutlineEntry* entry : entries_by_page[page_index]) {
      if (const auto title_lines = find_title_lines(lines, keys, *entry); !title_lines.empty()) {
        mark_heading(title_lines, entry->heading.level);
        ++matched_count;
      } else if (Line* line = find_destination_line(pages, *entry)) {
        line->implicit_headings.push_back(entry->heading);
      }
    }
  }
  return matched_count;
}

/// Returns 2 for "3.1 Title", and 0 for a title without a number.
size_t get_section_depth(std::u32string_view text) {
  const std::u32string_view number = text.substr(0, text.find(' '));
  if (number.empty() || number.size() == text.size() || !is_digit(number[0]) ||
      number.find_first_not_of(U"0123456789.") != number.npos)
    return 0;
  return std::ranges::count(number.substr(0, number.size() - 1), '.') + 1;
}

/// `lines` are adjacent and have one style.
bool is_styled_heading(std::span<const Line> lines, const TextStyle& body) {
  const Line& first = lines[0];
  size_t size = 0, letter_count = 0;
  for (const Line& line : lines) {
    size += line.text.size();
    letter_count += std::ranges::count_if(line.text, is_letter);
  }
  if (lines.size() > kMaxHeadingLineCount || size > kMaxHeadingSize || letter_count < 2 ||
      3 * letter_count < size || first.style.direction != body.direction)
    return false;
  const bool is_numbered = get_section_depth(first.text) > 0;
  // Only a section number may stand apart, unlike the page number of a table of contents.
  if (!first.gaps.empty() && (!is_numbered || first.gaps.back().offset != first.text.find(' ')))
    return false;
  const bool is_sentence = is_one_of(lines.back().text.back(), U".,;:。");
  if (first.style.size >= (is_sentence ? 1.4F : 1.15F) * body.size) return true;
  return first.style.is_bold && !body.is_bold && first.style.size >= 0.95F * body.size &&
         !is_sentence && u_isalnum(first.text[0]) && !is_lowercase(first.text[0]) &&
         (lines.size() == 1 || is_numbered);
}

bool continues_styled_run(const Line& previous, const Line& line) {
  const float step_ems = (line.baseline - previous.baseline) / line.style.size;
  return has_similar_size(previous.style, line.style) && step_ems > 0 && step_ems < 1.6F &&
         previous.style.is_bold == line.style.is_bold && get_section_depth(line.text) < 2;
}

struct StyledHeading {
  std::span<Line> lines;
  size_t level;
};

std::vector<StyledHeading> find_styled_headings(std::span<Page> pages, TextStyle body) {
  std::vector<StyledHeading> headings;
  for (Page& page : pages) {
    if (!page.lines.empty()) body.direction = page.lines[page.lines.size() / 2].style.direction;
    for (std::span<Line> rest = page.lines; !rest.empty();) {
      size_t count = 1;
      while (count < rest.size() && continues_styled_run(rest[count - 1], rest[count])) ++count;
      if (is_styled_heading(rest.first(count), body)) {
        // A larger font encloses a smaller one, and then a shorter section number a longer one.
        const size_t size_rank = 200 - std::min(std::lround(2 * rest[0].style.size), 200L);
        const size_t depth = std::clamp<size_t>(get_section_depth(rest[0].text), 1, 7);
        headings.push_back({rest.first(count), 8 * size_rank + depth});
      }
      rest = rest.subspan(count);
    }
  }
  return headings;
}

}  // namespace

void mark_headings(std::span<Page> pages, std::span<const OutlineEntry> outline,
                   const TextStyle& body) {
  // An outline that mostly does not match, such as "Page 1", "Page 2", is only a last resort.
  if (3 * mark_outline_headings(pages, outline) > outline.size()) return;
  const std::vector<StyledHeading> headings = find_styled_headings(pages, body);
  if (headings.empty()) return;
  for (Page& page : pages) {
    for (Line& line : page.lines) {
      line.heading_level.reset();
      line.starts_heading = false;
      line.implicit_headings.clear();
    }
  }
  for (const StyledHeading& heading : headings) mark_heading(heading.lines, heading.level);
}

}  // namespace gnomon::extractors::pdf
