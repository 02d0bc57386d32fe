#include "mcp/excerpt.h"

#include <algorithm>

#include "service/snippet.h"
#include "support/errors.h"
#include "support/text.h"

namespace gnomon::mcp {
namespace {

/// Returns the longest prefix of `line`, by halving, whose escaped form has at most `max_size`
/// bytes.
std::string_view fit_escaped_prefix(std::string_view line, size_t max_size) {
  std::string_view prefix = truncate_utf8(line, max_size);
  while (escape_for_terminal(prefix).size() > max_size)
    prefix = truncate_utf8(prefix, prefix.size() / 2);
  return prefix;
}

}  // namespace

std::string format_excerpt(std::string_view text, const ExcerptRange& range, size_t max_size) {
  // For a line number and the final note.
  constexpr size_t kReservedSize = 128;
  const size_t line_start = service::find_line_start(text, range.line);
  if (line_start >= text.size() && range.line > 1) {
    throw_error<InvalidArgument>("line is {}, but the document's last line is {}", range.line,
                                 std::ranges::count(text, '\n') + !text.ends_with('\n'));
  }
  const std::string_view first_line =
      text.substr(line_start, text.find('\n', line_start) - line_start);
  if (range.offset > first_line.size()) {
    throw_error<InvalidArgument>("offset is {}, but line {} has {} bytes", range.offset, range.line,
                                 first_line.size());
  }
  size_t offset = truncate_utf8(first_line, range.offset).size();
  size_t begin = line_start, number = range.line;
  // The preceding context is limited, so that it never displaces the passage.
  for (; offset == 0 && begin > 0 && range.line - number < range.context_line_count; --number) {
    const size_t previous_begin = begin < 2 ? 0 : text.rfind('\n', begin - 2) + 1;
    if (line_start - previous_begin > max_size / 4) break;
    begin = previous_begin;
  }

  std::string output;
  for (; begin < text.size(); ++number, offset = 0) {
    if (number > range.last_line && number - range.last_line > range.context_line_count) break;
    const size_t end = std::min(text.find('\n', begin), text.size());
    const std::string_view line = text.substr(begin + offset, end - begin - offset);
    const size_t available_size = max_size - std::min(max_size, output.size() + kReservedSize);
    std::string_view prefix = fit_escaped_prefix(line, available_size);
    // A line is split only if it is too long for a result of its own.
    const bool is_complete = available_size > 0 && prefix.size() == line.size();
    if (!is_complete && !output.empty() && line.size() < max_size / 2) prefix = {};
    if (is_complete || !prefix.empty())
      output += fmt::format("{}:{}\n", number, escape_for_terminal(prefix));
    if (!is_complete) {
      return output + fmt::format("(truncated; continue with line={}, offset={}, context=0)\n",
                                  number, offset + prefix.size());
    }
    begin = end + 1;
  }
  return output;
}

}  // namespace gnomon::mcp
