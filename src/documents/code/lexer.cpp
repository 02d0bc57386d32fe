#include "documents/code/lexer.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "documents/ascii.h"

namespace gnomon::documents::code {
namespace {

constexpr size_t kTabWidth = 8;
constexpr size_t kMaxDelimiterSize = 32;
/// Bounds the searches for a terminator that reach the end of the text, which keeps the time
/// linear.
constexpr size_t kMaxFailedSearchCount = 4;
constexpr size_t kNotFound = std::string_view::npos;

constexpr std::array<bool, 256> kIsWordByte = [] {
  std::array<bool, 256> table{};
  for (int byte = 0; byte < 256; ++byte) {
    table[byte] = byte >= 0x80 || byte == '_' || byte == '$' || (byte >= '0' && byte <= '9') ||
                  ((byte | 32) >= 'a' && (byte | 32) <= 'z');
  }
  return table;
}();

/// Each `skip_` method takes the offset at which a construct starts, and returns its end.
class Lexer {
 public:
  Lexer(std::string_view text, const Language& language) : text_(text), language_(language) {}

  std::vector<Token> tokenize() {
    tokens_.reserve(text_.size() / 6);
    for (size_t offset = start_line(0); offset < text_.size();) offset = read_element(offset);
    const auto size = static_cast<uint32_t>(text_.size());
    tokens_.push_back({size, size, size});
    return std::move(tokens_);
  }

 private:
  char get_byte(size_t offset) const { return offset < text_.size() ? text_[offset] : '\0'; }
  bool is_word_byte(size_t offset) const {
    return kIsWordByte[static_cast<uint8_t>(get_byte(offset))];
  }
  bool has_prefix(size_t offset, std::string_view prefix) const {
    return text_.substr(offset).starts_with(prefix);
  }
  size_t skip_line(size_t offset) const { return std::min(text_.find('\n', offset), text_.size()); }

  size_t start_line(size_t offset) {
    if (!next_.starts_line || !line_has_comment_) next_.comment_begin = offset;
    next_.follows_blank_line =
        next_.starts_line && (next_.follows_blank_line || !line_has_comment_);
    next_.starts_line = true;
    line_has_comment_ = false;
    size_t indent = 0;
    for (; get_byte(offset) == ' ' || get_byte(offset) == '\t'; ++offset)
      indent += text_[offset] == ' ' ? 1 : kTabWidth - indent % kTabWidth;
    next_.indent = std::min<size_t>(indent, UINT8_MAX);
    return offset;
  }

  size_t add_token(char kind, size_t begin, size_t end) {
    Token& token = tokens_.emplace_back(next_);
    token.kind = kind;
    token.comment_begin = std::exchange(doc_comment_begin_, {}).value_or(token.comment_begin);
    token.begin = begin;
    token.end = std::min(end, text_.size());
    next_.starts_line = next_.follows_blank_line = false;
    return token.end;
  }

  size_t read_element(size_t offset) {
    const char byte = text_[offset];
    if (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\f' || byte == '\0')
      return offset + 1;
    if (is_word_byte(offset)) return add_token(kWordToken, offset, skip_word(offset));
    if (byte == '\n') return start_line(skip_heredoc_body(offset + 1));
    if (const size_t end = skip_comment(offset); end > offset) {
      line_has_comment_ = true;
      doc_comment_begin_.reset();
      if (next_.starts_line && offset > 0 && has_prefix(offset, "/**\n"))
        doc_comment_begin_ = next_.comment_begin;
      return end;
    }
    if (const size_t end = skip_literal(offset); end > offset)
      return add_token(kStringToken, offset, end);
    return read_punctuation(offset);
  }

  size_t read_punctuation(size_t offset) {
    const char byte = text_[offset];
    const char next_byte = get_byte(offset + 1);
    switch (byte) {
      case '\\':
        if (next_byte == '\n' || (language_.has_feature(kShellWords) && !is_word_byte(offset + 1)))
          return offset + 2;
        break;
      case '#':
        if (next_.starts_line && language_.has_feature(kPreprocessor))
          return add_token(kDirectiveToken, offset, skip_directive(offset));
        break;
      case ':':
        if (next_byte == ':') return add_token(kDoubleColonToken, offset, offset + 2);
        break;
      case '-':
      case '=':
        if (next_byte == '>')
          return add_token(byte == '-' ? kArrowToken : kFatArrowToken, offset, offset + 2);
        break;
      case '(':
      case '[':
      case '{':
        open_brackets_.push_back(tokens_.size());
        break;
      case ')':
      case ']':
      case '}':
        add_token(byte, offset, offset + 1);
        match_bracket(byte == ')' ? '(' : byte == ']' ? '[' : '{');
        return offset + 1;
      default:
        break;
    }
    return add_token(byte, offset, offset + 1);
  }

  /// A closing brace also ends the parentheses that are open inside it.
  void match_bracket(char opening_kind) {
    while (!open_brackets_.empty()) {
      Token& opening = tokens_[open_brackets_.back()];
      if (opening.kind == opening_kind) {
        opening.match_index = tokens_.size() - 1;
        tokens_.back().match_index = open_brackets_.back();
        open_brackets_.pop_back();
        return;
      }
      if (opening_kind != '{') return;
      open_brackets_.pop_back();
    }
  }

  size_t skip_word(size_t offset) const {
    const bool has_hyphens = language_.has_feature(kShellWords);
    while (is_word_byte(offset) || (has_hyphens && get_byte(offset) == '-')) ++offset;
    return offset;
  }

  bool can_search() const { return failed_search_count_ < kMaxFailedSearchCount; }

  /// An unterminated construct ends with its line.
  size_t skip_past(size_t offset, std::string_view terminator) {
    const size_t end = can_search() ? text_.find(terminator, offset) : kNotFound;
    if (end != kNotFound) return end + terminator.size();
    ++failed_search_count_;
    return skip_line(offset);
  }

  size_t skip_comment(size_t offset) {
    const char byte = text_[offset];
    const char next_byte = get_byte(offset + 1);
    const std::string_view block_begin = language_.block_comment_begin;
    if (block_begin.starts_with(byte) && has_prefix(offset, block_begin))
      return skip_past(offset + block_begin.size(), language_.block_comment_end);
    if (byte == '/' && language_.has_feature(kSlashComments)) {
      if (next_byte == '/') return skip_line(offset);
      if (next_byte == '*') return skip_past(offset + 2, "*/");
    } else if (byte == '#' && language_.has_feature(kHashComments)) {
      const bool is_attribute = next_byte == '[' && language_.has_feature(kSlashComments);
      const bool follows_token = !next_.starts_line && tokens_.back().end == offset;
      const bool is_variable =
          follows_token && (language_.has_feature(kShellWords) || text_[offset - 1] == '$');
      if (!is_attribute && !is_variable) return skip_line(offset);
    } else if (byte == '-' && next_byte == '-' && language_.has_feature(kDashComments)) {
      return skip_line(offset);
    }
    return offset;
  }

  size_t skip_directive(size_t offset) {
    while (offset < text_.size() && text_[offset] != '\n') {
      const size_t comment_end = text_[offset] == '/' ? skip_comment(offset) : offset;
      offset = std::max(comment_end, offset + (text_[offset] == '\\' ? 2 : 1));
    }
    return offset;
  }

  size_t skip_literal(size_t offset) {
    switch (text_[offset]) {
      case '\'':
        if (language_.has_feature(kCharacterLiterals)) return skip_character_literal(offset);
        return skip_string(offset);
      case '"':
        return language_.has_feature(kRawStrings) ? skip_raw_string(offset) : skip_string(offset);
      case '`':
        if (language_.has_feature(kBacktickStrings)) return skip_past(offset + 1, "`");
        return language_.has_feature(kTemplateLiterals) ? skip_quoted(offset, "`", true) : offset;
      case '/':
        return language_.has_feature(kRegexLiterals) && expects_operand() ? skip_regex(offset)
                                                                          : offset;
      case '<':
        return language_.has_feature(kHeredocs) ? skip_heredoc_marker(offset) : offset;
      default:
        return offset;
    }
  }

  size_t skip_character_literal(size_t offset) const {
    const size_t end = offset + (get_byte(offset + 1) == '\\' ? 3 : 2);
    return get_byte(end) == '\'' ? end + 1 : offset;
  }

  size_t skip_string(size_t offset) {
    if (language_.has_feature(kTripleQuotes) &&
        (has_prefix(offset, R"(""")") || has_prefix(offset, "'''")))
      return skip_quoted(offset, text_.substr(offset, 3), true);
    if (language_.has_feature(kShellWords) && text_[offset] == '\'')
      return skip_past(offset + 1, "'");
    return skip_quoted(offset, text_.substr(offset, 1), language_.has_feature(kMultilineStrings));
  }

  size_t skip_quoted(size_t begin, std::string_view quote, bool is_multiline) {
    is_multiline &= can_search();
    // Quotes inside the ${...} of a template literal do not end it.
    size_t brace_depth = 0;
    for (size_t offset = begin + quote.size(); offset < text_.size(); ++offset) {
      const char byte = text_[offset];
      if (byte == '\\') {
        ++offset;
      } else if (byte == '\n' && !is_multiline) {
        return offset;
      } else if (byte == '{' && quote[0] == '`' && (brace_depth > 0 || text_[offset - 1] == '$')) {
        ++brace_depth;
      } else if (brace_depth > 0) {
        brace_depth -= byte == '}' ? 1 : 0;
      } else if (byte == quote[0] && has_prefix(offset, quote)) {
        return offset + quote.size();
      }
    }
    if (!is_multiline) return text_.size();
    ++failed_search_count_;
    return skip_line(begin);
  }

  /// `offset` is that of the quote. The prefix has already been read as other tokens.
  size_t skip_raw_string(size_t offset) {
    const std::string_view before = text_.substr(0, offset);
    const size_t hash_count = offset - (before.find_last_not_of('#') + 1);
    if (before.substr(0, offset - hash_count).ends_with('r') && hash_count <= kMaxDelimiterSize)
      return skip_past(offset + 1, '"' + std::string(hash_count, '#'));
    if (before.ends_with('R')) {
      const std::string_view rest = text_.substr(offset + 1, kMaxDelimiterSize);
      if (const size_t size = rest.find_first_of("(\"\\ "); size != kNotFound && rest[size] == '(')
        return skip_past(offset + size + 2, ')' + std::string(rest.substr(0, size)) + '"');
    }
    if (!before.ends_with('@') || !language_.has_feature(kTripleQuotes)) return skip_string(offset);
    // In a verbatim string of C#, a doubled quote is an escape.
    while (get_byte(offset) == '"') offset = skip_past(offset + 1, "\"");
    return offset;
  }

  bool expects_operand() const {
    if (tokens_.empty()) return true;
    const Token& last = tokens_.back();
    if (last.kind != kWordToken)
      return last.kind == kFatArrowToken ||
             std::string_view("(,=:[!&|?{;~").find(last.kind) != kNotFound;
    return contains_word("return when if unless", text_.substr(last.begin, last.end - last.begin));
  }

  size_t skip_regex(size_t offset) const {
    bool is_in_class = false;
    for (++offset; offset < text_.size() && text_[offset] != '\n'; ++offset) {
      const char byte = text_[offset];
      if (byte == '/' && !is_in_class) return offset + 1;
      if (byte == '[' || byte == ']') is_in_class = byte == '[';
      if (byte == '\\') ++offset;
    }
    return offset;
  }

  /// Matches <<NAME, <<-NAME, <<~NAME and PHP's <<<NAME, with optional quotes.
  size_t skip_heredoc_marker(size_t begin) {
    const bool is_shell = language_.has_feature(kShellWords);
    const std::string_view marker = language_.has_feature(kSlashComments) ? "<<<" : "<<";
    if (!has_prefix(begin, marker) || (begin > 0 && text_[begin - 1] == '<')) return begin;
    size_t offset = begin + marker.size();
    if (get_byte(offset) == '-' || get_byte(offset) == '~') ++offset;
    if (is_shell && (get_byte(offset) == ' ' || get_byte(offset) == '\\')) ++offset;
    const bool is_quoted = get_byte(offset) == '\'' || get_byte(offset) == '"';
    if (is_quoted) ++offset;
    if (!is_upper(get_byte(offset)) && get_byte(offset) != '_') return begin;
    const size_t end = skip_word(offset);
    heredoc_name_ = text_.substr(offset, end - offset);
    return is_quoted && get_byte(end) == text_[offset - 1] ? end + 1 : end;
  }

  size_t skip_heredoc_body(size_t begin) {
    const std::string_view name = std::exchange(heredoc_name_, {});
    if (name.empty() || !can_search()) return begin;
    for (std::string_view rest = text_.substr(begin); !rest.empty();) {
      const std::string_view line = skip_characters(consume_line(rest), " \t");
      const size_t name_end = line.data() - text_.data() + name.size();
      if (!line.starts_with(name) || is_word_byte(name_end)) continue;
      add_token(kStringToken, begin, name_end);
      return text_.size() - rest.size();
    }
    ++failed_search_count_;
    return begin;
  }

  std::string_view text_;
  const Language& language_;
  std::vector<Token> tokens_;
  /// The line attributes of the next token.
  Token next_;
  bool line_has_comment_ = false;
  /// A documentation comment belongs to the next token even across blank lines, unless it starts
  /// the file.
  std::optional<uint32_t> doc_comment_begin_;
  std::vector<uint32_t> open_brackets_;
  /// The terminator of a heredoc whose body starts on the next line.
  std::string_view heredoc_name_;
  size_t failed_search_count_ = 0;
};

}  // namespace

std::vector<Token> tokenize_code(std::string_view text, const Language& language) {
  return Lexer(text, language).tokenize();
}

}  // namespace gnomon::documents::code
