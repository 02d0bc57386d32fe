#include "service/hit_text.h"

#include <fmt/format.h>

#include "support/graphemes.h"
#include "support/text.h"

namespace gnomon::service {

std::string format_hit_header(const PassageHit& hit, std::string_view name, std::string_view lines,
                              const TextLayout& layout) {
  std::string header;
  size_t width = 0;
  const auto append_field = [&](std::string_view separator, std::string_view text, TextRole role) {
    header += separator;
    header += layout.apply_color(escape_for_terminal(text), role);
    width += separator.size();
    for (const Grapheme& grapheme : split_graphemes(text)) width += grapheme.width;
  };
  append_field("", name, TextRole::kPath);
  append_field(":", lines, TextRole::kLineNumber);
  append_field("  ", fmt::format("{:.3f}", hit.score), TextRole::kScore);
  if (hit.passage.page > 0)
    append_field("  ", fmt::format("page {}", hit.passage.page), TextRole::kLineNumber);
  if (!hit.path.empty() && !hit.id.empty() && !hit.id.starts_with(hit.path.native()))
    append_field("  ", "id " + hit.id, TextRole::kLineNumber);
  if (hit.is_stale) append_field("  ", "(stale)", TextRole::kWarning);
  const std::string_view heading = hit.passage.heading;
  if (heading.empty()) return header;
  // A highlight on the innermost level keeps it visible if the heading is truncated.
  const size_t separator_offset = heading.rfind(" > ");
  const Highlight innermost{separator_offset == heading.npos ? 0 : separator_offset + 3,
                            heading.size()};
  const auto rows = TextLayout{layout.width}.format_rows({heading, {innermost}}, width + 2);
  return header + "  " + layout.apply_color(rows[0], TextRole::kHeading);
}

std::string format_snippet(std::span<const SnippetLine> lines, const TextLayout& layout) {
  if (lines.empty()) return {};
  const size_t number_width =
      lines.back().number == 0 ? 1 : std::to_string(lines.back().number).size();
  std::string output;
  for (const SnippetLine& line : lines) {
    bool has_number = line.number > 0;
    for (const std::string& row : layout.format_rows(line, number_width + 1)) {
      if (std::exchange(has_number, false)) {
        output += layout.apply_color(fmt::format("{:>{}}", line.number, number_width),
                                     TextRole::kLineNumber);
        output += line.is_context ? '-' : ':';
      } else if (!row.empty()) {
        output.append(number_width + 1, ' ');
      }
      output += row + '\n';
    }
  }
  return output;
}

}  // namespace gnomon::service
