#include "documents/text_structure.h"

#include <algorithm>
#include <optional>
#include <string>

#include "documents/ascii.h"
#include "documents/nontext.h"
#include "documents/text_boundaries.h"
#include "tokenizer/unicode.h"

namespace gnomon::documents {
namespace {

constexpr size_t kMaxHeadingLevel = 6;
constexpr size_t kMaxHeadingLineSize = 400;
constexpr size_t kCodeIndent = 4;
constexpr size_t kMinMarkerCount = 3;

size_t count_leading(std::string_view text, char character) {
  return std::min(text.find_first_not_of(character), text.size());
}

/// A line of text, as views of it.
struct TextLine {
  std::string_view text;
  /// Without leading and trailing whitespace.
  std::string_view content;

  bool is_indented() const {
    return text.starts_with('\t') || count_leading(text, ' ') >= kCodeIndent;
  }
  bool has_one_character() const {
    return !content.empty() && count_leading(content, content[0]) == content.size();
  }
};

TextLine consume_text_line(std::string_view& rest) {
  const std::string_view line = consume_line(rest);
  return {line, trim_unicode_whitespace(line)};
}

TextLine peek_text_line(std::string_view rest) { return consume_text_line(rest); }

bool is_table_delimiter(std::string_view line) {
  return line.find_first_not_of("|-:+ \t") == line.npos && line.find('|') != line.npos &&
         line.find('-') != line.npos;
}

/// Whether `line` is one repeated character, such as "-----" or "* * *".
bool is_separator_line(std::string_view line) {
  if (!is_separator(line)) return false;
  const std::string_view character = line.substr(0, unicode::decode_character(line, 0).size);
  const bool is_spaced = line.substr(character.size()).starts_with(' ');
  size_t count = 0;
  for (; consume_prefix(line, character); ++count) {
    if (is_spaced) line = skip_characters(line, " ");
  }
  return line.empty() && count >= kMinMarkerCount;
}

bool is_list_item(std::string_view line) {
  const std::string_view rest = skip_characters(line, "0123456789");
  const std::string_view markers = rest.size() < line.size() ? ".)" : "-*+";
  return rest.size() > 1 && markers.find(rest[0]) != rest.npos && rest[1] == ' ';
}

/// Removes link targets, attributes, code spans' backticks and strong emphasis from a title.
std::string remove_inline_markup(std::string_view title) {
  if (title.ends_with('}')) title = title.substr(0, title.rfind(" {#"));
  std::string result;
  bool is_code = false;
  while (!title.empty()) {
    if (consume_prefix(title, "`")) {
      is_code = !is_code;
    } else if (!is_code && title.starts_with("](") && title.find(')') != title.npos) {
      title.remove_prefix(title.find(')') + 1);
      if (const size_t offset = result.rfind('['); offset != result.npos) {
        const bool is_image = offset > 0 && result[offset - 1] == '!';
        result.erase(is_image ? offset - 1 : offset, is_image ? result.npos : 1);
      }
    } else if (is_code || !consume_prefix(title, "**")) {
      result += title[0];
      title.remove_prefix(1);
    }
  }
  return std::string(trim_unicode_whitespace(result));
}

/// Each `parse_` method returns whether `line` starts its kind of block, which it then consumes.
class TextStructureParser {
 public:
  TextStructureParser(std::string_view text, const TextStructureOptions& options)
      : text_(text), rest_(text.substr(options.body_offset)), options_(options) {}

  DocumentStructure parse() {
    push_heading(0, options_.title);
    while (!rest_.empty()) {
      const TextLine line = consume_text_line(rest_);
      const bool ends_paragraph = line.content.empty() || parse_indented_code(line) ||
                                  parse_fence(line) || parse_prefixed_heading(line) ||
                                  is_separator_line(line.content) || parse_table(line) ||
                                  parse_underlined_heading(line);
      if (!ends_paragraph) add_paragraph_line(line);
      is_in_paragraph_ = !ends_paragraph;
    }
    return std::move(structure_);
  }

 private:
  bool has_syntax(TextSyntax syntax) const { return options_.syntax == syntax; }
  size_t get_offset(std::string_view part) const { return part.data() - text_.data(); }

  void add_block(BlockKind kind, const TextLine& line) {
    const size_t begin = get_offset(kind == BlockKind::kCode ? line.text : line.content);
    structure_.blocks.push_back({begin, begin, kind, heading_index_});
    extend_block(line);
    if (line.content.data() == line.text.data()) allows_indented_code_ = true;
  }

  void extend_block(const TextLine& line) {
    if (line.content.empty()) return;
    structure_.blocks.back().end = get_offset(line.content) + line.content.size();
  }

  void push_heading(size_t level, std::string_view title) {
    headings_.push_heading(level, title);
    heading_index_ = headings_.store_path(structure_);
  }

  void add_heading(size_t level, std::string_view marked_title, const TextLine& line) {
    const std::string title = remove_inline_markup(marked_title);
    push_heading(level, title == options_.title ? "" : title);
    add_block(BlockKind::kHeading, line);
  }

  void add_paragraph_line(const TextLine& line) {
    is_in_paragraph_ ? extend_block(line) : add_block(BlockKind::kProse, line);
    if (is_list_item(line.content)) allows_indented_code_ = false;
  }

  bool parse_indented_code(const TextLine& line) {
    if (!has_syntax(TextSyntax::kMarkdown) || is_in_paragraph_ || !allows_indented_code_ ||
        !line.is_indented())
      return false;
    // A paragraph of plain text may indent only its first line.
    TextLine next = peek_text_line(rest_);
    if (!next.content.empty() && !next.is_indented()) return false;
    add_block(BlockKind::kCode, line);
    for (; !rest_.empty() && (next.content.empty() || next.is_indented());
         next = peek_text_line(rest_))
      extend_block(consume_text_line(rest_));
    return true;
  }

  /// Returns the prefix of the line that closes the fence that `line` opens, if it opens one.
  std::optional<std::string_view> find_closing_fence(std::string_view line) const {
    if (has_syntax(TextSyntax::kAsciiDoc) && (line == "----" || line == "....")) return line;
    if (has_syntax(TextSyntax::kOrg) && line.starts_with("#+begin_src")) return "#+end_src";
    if (has_syntax(TextSyntax::kOrg) && line.starts_with("#+BEGIN_SRC")) return "#+END_SRC";
    if (has_syntax(TextSyntax::kRestructuredText)) return std::nullopt;
    if (line[0] != '`' && (line[0] != '~' || !has_syntax(TextSyntax::kMarkdown)))
      return std::nullopt;
    const size_t size = count_leading(line, line[0]);
    // A long line of tildes is a separator.
    const bool is_rule = line[0] == '~' && size == line.size() && size > kMinMarkerCount + 1;
    if (size < kMinMarkerCount || is_rule || line.find(line[0], size) != line.npos)
      return std::nullopt;
    return line.substr(0, size);
  }

  /// An unclosed fence extends to the end of the text.
  bool parse_fence(const TextLine& line) {
    const std::optional<std::string_view> closing_fence = find_closing_fence(line.content);
    if (!closing_fence) return false;
    add_block(BlockKind::kCode, line);
    while (!rest_.empty()) {
      const TextLine next = consume_text_line(rest_);
      extend_block(next);
      if (next.content == *closing_fence ||
          (next.content.starts_with(*closing_fence) && next.has_one_character()))
        break;
    }
    return true;
  }

  /// "## Title" in Markdown, "== Title" in AsciiDoc and "** Title" in Org.
  bool parse_prefixed_heading(const TextLine& line) {
    if (has_syntax(TextSyntax::kPlain) || has_syntax(TextSyntax::kRestructuredText)) return false;
    const bool is_markdown = has_syntax(TextSyntax::kMarkdown);
    const char marker = is_markdown ? '#' : has_syntax(TextSyntax::kOrg) ? '*' : '=';
    const size_t level = count_leading(is_markdown ? line.content : line.text, marker);
    if (level == 0 || level > kMaxHeadingLevel || line.is_indented()) return false;
    std::string_view title = line.content.substr(level);
    if (!title.starts_with(' ') && !title.starts_with('\t')) return false;
    if (const size_t end = title.find_last_not_of(marker); title[end] == ' ')
      title = title.substr(0, end);
    if (title.size() > kMaxHeadingLineSize) return false;
    add_heading(level, title, line);
    return true;
  }

  bool parse_underlined_heading(const TextLine& line) {
    if (is_in_paragraph_ || line.is_indented() || line.content.size() > kMaxHeadingLineSize)
      return false;
    const TextLine underline = peek_text_line(rest_);
    if (!underline.has_one_character() || underline.is_indented()) return false;
    const size_t level = find_underline_level(line, underline.content);
    if (level == 0) return false;
    add_heading(level, line.content, line);
    extend_block(consume_text_line(rest_));
    return true;
  }

  /// Returns 0 if `underline` does not make `line` a heading.
  size_t find_underline_level(const TextLine& line, std::string_view underline) {
    const char marker = underline[0];
    if (underline.size() < std::min(kMinMarkerCount, line.content.size() + 1)) return 0;
    if (has_syntax(TextSyntax::kMarkdown) || has_syntax(TextSyntax::kPlain))
      return line.content.starts_with("- ") ? 0 : std::string_view("=-").find(marker) + 1;
    if (!has_syntax(TextSyntax::kRestructuredText) ||
        std::string_view("=-~^\"'`#*+:._").find(marker) == underline.npos)
      return 0;
    // reStructuredText numbers its heading styles in order of appearance.
    const size_t offset = get_offset(line.text);
    const bool has_overline = offset > 0 && text_.substr(0, offset - 1).ends_with(underline);
    const char style = static_cast<char>(has_overline ? marker | 0x80 : marker);
    if (heading_styles_.find(style) == heading_styles_.npos) heading_styles_ += style;
    return heading_styles_.find(style) + 1;
  }

  bool parse_table(const TextLine& line) {
    const auto has_cells = [](const TextLine& row) {
      return row.content.find('|') != row.content.npos;
    };
    if (!has_cells(line) || !is_table_delimiter(peek_text_line(rest_).content)) return false;
    add_block(BlockKind::kTableRow, line);
    extend_block(consume_text_line(rest_));
    while (has_cells(peek_text_line(rest_)))
      add_block(BlockKind::kTableRow, consume_text_line(rest_));
    return true;
  }

  std::string_view text_;
  /// The lines after the current one.
  std::string_view rest_;
  const TextStructureOptions& options_;
  DocumentStructure structure_;
  HeadingStack headings_;
  uint32_t heading_index_ = 0;
  std::string heading_styles_;
  bool is_in_paragraph_ = false;
  /// False in a list, and in a text whose lines are all indented.
  bool allows_indented_code_ = false;
};

}  // namespace

DocumentStructure parse_text_structure(std::string_view text, const TextStructureOptions& options) {
  return TextStructureParser(text, options).parse();
}

std::string_view find_table_header(std::string_view block_text) {
  const std::string_view header = consume_line(block_text);
  if (!is_table_delimiter(block_text)) return {};
  return skip_characters(header.substr(0, header.find_last_not_of("| \t") + 1), "| \t");
}

}  // namespace gnomon::documents
