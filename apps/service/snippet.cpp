#include "service/snippet.h"

#include <algorithm>
#include <set>

#include "support/text.h"

namespace gnomon::service {
namespace {

constexpr size_t kNotFound = std::string_view::npos;
/// More of a context line than this is never displayed.
constexpr size_t kMaxContextLineSize = 2048;

size_t count_newlines(std::string_view text) { return std::ranges::count(text, '\n'); }
bool is_blank(std::string_view text) { return trim_whitespace(text).empty(); }

/// The byte range of a line, without its terminator.
struct LineRange {
  size_t begin = 0;
  size_t end = 0;
};

LineRange find_enclosing_line(std::string_view text, size_t offset) {
  return {offset == 0 ? 0 : text.rfind('\n', offset - 1) + 1,
          std::min(text.find('\n', offset), text.size())};
}

/// A passage inside a text, which is either its document or the passage itself.
class PassageView {
 public:
  PassageView(const PassageHit& hit, std::string_view text, size_t offset)
      : hit_(hit), text_(text), begin_(offset), end_(offset + hit.passage.text.size()) {}

  /// Returns the passage's non-blank lines, clipped to the passage.
  std::vector<LineRange> list_lines() const {
    std::vector<LineRange> lines;
    for (size_t begin = begin_; begin < end_;) {
      const size_t end = std::min(text_.substr(0, end_).find('\n', begin), end_);
      if (!is_blank(text_.substr(begin, end - begin))) lines.push_back({begin, end});
      begin = end + 1;
    }
    return lines;
  }

  /// Returns the highlights that overlap `range`, relative to it.
  std::vector<Highlight> select_highlights(LineRange range) const {
    std::vector<Highlight> highlights;
    for (const Highlight& highlight : hit_.highlights) {
      const size_t begin = std::max(begin_ + highlight.begin, range.begin);
      const size_t end = std::min(begin_ + highlight.end, range.end);
      if (begin < end) highlights.push_back({begin - range.begin, end - range.begin});
    }
    return highlights;
  }

  size_t score_range(LineRange range) const {
    return score_highlights(text_.substr(range.begin), select_highlights(range));
  }

  /// `range` is a whole line. If the passage covers only a part of it, the result is that part.
  SnippetLine make_line(LineRange range) const {
    SnippetLine line;
    if (range.end < begin_ || range.begin >= end_) {
      line.text = truncate_utf8(get_text(range), kMaxContextLineSize);
      line.is_truncated_at_end = line.text.size() < range.end - range.begin;
      return line;
    }
    line.is_truncated_at_start =
        range.begin < begin_ &&
        (begin_ - range.begin > kMaxContextLineSize || !is_blank(get_text({range.begin, begin_})));
    line.is_truncated_at_end = range.end > end_ && !is_blank(get_text({end_, range.end}));
    range = {line.is_truncated_at_start ? begin_ : range.begin, std::min(range.end, end_)};
    line.text = get_text(range);
    if (line.text.ends_with('\r')) line.text.remove_suffix(1);
    line.highlights = select_highlights(range);
    return line;
  }

 private:
  std::string_view get_text(LineRange range) const {
    return text_.substr(range.begin, range.end - range.begin);
  }

  const PassageHit& hit_;
  std::string_view text_;
  size_t begin_;
  size_t end_;
};

/// Returns the `line_count` consecutive elements of `lines` with the highest score.
std::span<const LineRange> select_best_lines(const PassageView& passage,
                                             std::span<const LineRange> lines, size_t line_count) {
  line_count = std::min(line_count, lines.size());
  size_t first_best = 0, last_best = 0, best_score = 0;
  for (size_t i = 0; i + line_count <= lines.size(); ++i) {
    const size_t score = passage.score_range({lines[i].begin, lines[i + line_count - 1].end});
    if (score > best_score) first_best = i;
    if (score > best_score || (score == best_score && score > 0 && last_best + 1 == i))
      last_best = i;
    best_score = std::max(best_score, score);
  }
  // The middle one of adjacent windows with equal scores centers the highlights.
  return lines.subspan((first_best + last_best + 1) / 2, line_count);
}

}  // namespace

size_t find_line_start(std::string_view text, size_t line) {
  size_t offset = 0;
  for (; line > 1; --line, ++offset) {
    offset = text.find('\n', offset);
    if (offset == kNotFound) return kNotFound;
  }
  return offset;
}

std::optional<PassageLocation> locate_passage(std::string_view document, const Passage& passage) {
  const size_t line_start = find_line_start(document, passage.first_line);
  size_t offset = document.find(passage.text, line_start);
  if (offset != kNotFound && offset <= document.find('\n', line_start))
    return PassageLocation{offset, passage.first_line};
  offset = document.find(passage.text);
  if (offset == kNotFound) return std::nullopt;
  return PassageLocation{offset, 1 + count_newlines(document.substr(0, offset))};
}

bool has_source_lines(const PassageHit& hit) {
  const Passage& passage = hit.passage;
  const bool is_record = !hit.path.empty() && !hit.id.empty() && hit.id != hit.path.native();
  const std::string extension = get_format_extension(hit.path);
  const bool is_html = extension == ".html" || extension == ".htm" || extension == ".xhtml";
  return passage.page == 0 && !is_record && !is_html &&
         passage.first_line + count_newlines(passage.text) == passage.last_line;
}

size_t score_highlights(std::string_view text, std::span<const Highlight> highlights) {
  constexpr size_t kScorePerDistinctByte = 16;
  std::set<std::string_view> words;
  size_t score = 0;
  for (const auto [begin, end] : highlights) {
    const bool is_new = words.insert(text.substr(begin, end - begin)).second;
    score += is_new ? kScorePerDistinctByte * (end - begin) : 1;
  }
  return score;
}

std::vector<SnippetLine> select_snippet(const PassageHit& hit, std::string_view document,
                                        const SnippetOptions& options) {
  const auto location = locate_passage(document, hit.passage);
  const std::string_view text = location ? document : hit.passage.text;
  const size_t passage_offset = location ? location->offset : 0;
  const PassageView passage(hit, text, passage_offset);
  const std::vector<LineRange> passage_lines = passage.list_lines();
  if (passage_lines.empty()) return {};
  const auto best_lines = select_best_lines(passage, passage_lines, options.row_count);
  const LineRange selection{find_enclosing_line(text, best_lines.front().begin).begin,
                            find_enclosing_line(text, best_lines.back().end).end};

  LineRange range = selection;
  for (size_t i = 0; i < options.context_line_count && range.begin > 0; ++i)
    range.begin = find_enclosing_line(text, range.begin - 1).begin;
  for (size_t i = 0; i < options.context_line_count && range.end + 1 < text.size(); ++i)
    range.end = find_enclosing_line(text, range.end + 1).end;

  const bool is_numbered =
      has_source_lines(hit) &&
      (!location || location->line == hit.passage.first_line || options.context_line_count == 0);
  size_t number =
      hit.passage.first_line +
      count_newlines(text.substr(passage_offset, best_lines.front().begin - passage_offset)) -
      count_newlines(text.substr(range.begin, selection.begin - range.begin));
  std::vector<SnippetLine> lines;
  for (size_t begin = range.begin; begin <= range.end; ++number) {
    const LineRange line_range = find_enclosing_line(text, begin);
    SnippetLine line = passage.make_line(line_range);
    line.number = is_numbered ? number : 0;
    line.is_context = begin < selection.begin || begin > selection.end;
    if (options.context_line_count > 0 || !is_blank(line.text)) lines.push_back(std::move(line));
    begin = line_range.end + 1;
  }
  const auto get_priority = [](const SnippetLine& line) {
    return std::pair(!line.is_context,
                     score_highlights(line.text, line.highlights) + line.text.size());
  };
  std::ranges::max_element(lines, {}, get_priority)->row_count +=
      options.row_count - best_lines.size();
  return lines;
}

}  // namespace gnomon::service
