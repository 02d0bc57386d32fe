#include "documents/git_config_parser.h"

#include "core/errors.h"
#include "documents/ascii.h"
#include "formats/text.h"

namespace gnomon::documents {
namespace {

constexpr std::string_view kConfigWhitespace = " \t\r";

class GitConfigParser {
 public:
  GitConfigParser(std::string_view text, const std::filesystem::path& path)
      : text_(strip_bom(text)), path_(path) {}

  std::vector<GitConfigEntry> parse_entries() {
    std::vector<GitConfigEntry> entries;
    std::string section;
    while (!line_.empty() || !text_.empty()) {
      line_ = skip_characters(line_, kConfigWhitespace);
      if (line_.empty() || is_at_comment()) {
        advance_line();
      } else if (consume_prefix(line_, "[")) {
        section = parse_section();
      } else {
        const std::string name = parse_enum("-");
        entries.push_back({fmt::format("{}.{}", section, name), parse_assignment()});
      }
    }
    return entries;
  }

 private:
  [[noreturn]] void fail_expecting(std::string_view expected) const {
    throw_error<FormatError>("{}:{}: invalid git configuration: expected {}", path_.native(),
                             line_number_, expected);
  }

  void advance_line() {
    line_ = consume_line(text_);
    ++line_number_;
  }

  bool is_at_comment() const { return line_.starts_with('#') || line_.starts_with(';'); }

  char consume_character() {
    if (line_.empty()) fail_expecting("a closing quote");
    const char character = line_[0];
    line_.remove_prefix(1);
    return character;
  }

  std::string parse_enum(std::string_view punctuation) {
    std::string name;
    while (!line_.empty() &&
           (is_alphanumeric(line_[0]) || punctuation.find(line_[0]) != punctuation.npos)) {
      name += to_lower_ascii(consume_character());
    }
    if (name.empty()) fail_expecting("a name");
    return name;
  }

  std::string parse_section() {
    std::string section = parse_enum("-.");
    line_ = skip_characters(line_, kConfigWhitespace);
    if (consume_prefix(line_, "\"")) {
      section += '.';
      while (!consume_prefix(line_, "\"")) {
        consume_prefix(line_, "\\");
        section += consume_character();
      }
    }
    if (!consume_prefix(line_, "]")) fail_expecting("']'");
    return section;
  }

  char parse_escape() {
    constexpr std::string_view kEscapes = "ntb\\\"", kCharacters = "\n\t\b\\\"";
    const size_t index = kEscapes.find(consume_character());
    if (index == kEscapes.npos) fail_expecting("n, t, b, a quote or a backslash after a backslash");
    return kCharacters[index];
  }

  std::optional<std::string> parse_assignment() {
    line_ = skip_characters(line_, kConfigWhitespace);
    if (line_.empty() || is_at_comment()) return std::nullopt;
    if (!consume_prefix(line_, "=")) fail_expecting("'='");
    std::string value;
    size_t trimmed_size = 0;
    for (bool is_quoted = false; is_quoted || (!line_.empty() && !is_at_comment());) {
      const char character = consume_character();
      if (!is_quoted && kConfigWhitespace.find(character) != kConfigWhitespace.npos) {
        if (!value.empty()) value += character;
        continue;
      }
      if (character == '"') {
        is_quoted = !is_quoted;
      } else if (character != '\\') {
        value += character;
      } else if (line_.empty()) {
        advance_line();
      } else {
        value += parse_escape();
      }
      trimmed_size = value.size();
    }
    value.resize(trimmed_size);
    return value;
  }

  /// The unparsed part of the current line, and the lines after it.
  std::string_view line_;
  std::string_view text_;
  const std::filesystem::path& path_;
  size_t line_number_ = 0;
};

}  // namespace

std::vector<GitConfigEntry> parse_git_config(std::string_view text,
                                             const std::filesystem::path& path) {
  return GitConfigParser(text, path).parse_entries();
}

}  // namespace gnomon::documents
