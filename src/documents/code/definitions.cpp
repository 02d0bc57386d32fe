#include "documents/code/definitions.h"

#include <algorithm>

namespace gnomon::documents::code {
namespace {

constexpr size_t kMaxSourceSize = size_t{16} << 20;
constexpr size_t kMaxDefinitionDepth = 16;
/// A function up to this size in bytes is one block, together with its local functions.
constexpr size_t kMaxLeafFunctionSize = 3000;

class DefinitionFinder {
 public:
  DefinitionFinder(std::string_view text, const Language& language)
      : text_(text), language_(language), tokens_(text, language) {}

  std::vector<Definition> find_all() const {
    std::vector<Definition> definitions;
    // The end of the text and of each enclosing definition, as token indices.
    std::vector<size_t> scope_ends = {tokens_.size()};
    for (size_t index = 0; index < tokens_.size();) {
      if (!tokens_[index].starts_line) {
        ++index;
        continue;
      }
      while (index >= scope_ends.back()) scope_ends.pop_back();
      const size_t begin = skip_attributes(index);
      std::optional<Header> header;
      if (begin == index || !tokens_[begin].follows_blank_line)
        header = parse_header(tokens_, language_, begin);
      if (!header || header->end_index > scope_ends.back()) {
        index = std::max(begin, index + 1);
        continue;
      }
      const size_t end = find_end(begin, *header, scope_ends.back());
      const Definition& definition = definitions.emplace_back(Definition{
          std::move(*header), tokens_[index].comment_begin,
          std::min(text_.find('\n', tokens_[end - 1].end), text_.size()), scope_ends.size() - 1});
      index = can_have_members(definition) ? definition.header.end_index : end;
      scope_ends.push_back(end);
    }
    return definitions;
  }

 private:
  bool can_have_members(const Definition& definition) const {
    if (definition.depth + 1 == kMaxDefinitionDepth) return false;
    return definition.header.kind != DefinitionKind::kFunction ||
           (definition.end - definition.begin > kMaxLeafFunctionSize &&
            !language_.has_feature(kTypedFunctions));
  }

  /// Returns the index after the decorator, attribute or template head at `index`, if any.
  size_t skip_attribute(size_t index) const {
    const char kind = tokens_.get_kind(index);
    if (kind == '#' && tokens_.get_kind(index + 1) == '[') return tokens_.skip_group(index + 1);
    if (kind == '[' && language_.has_feature(kBracketAttributes)) return tokens_.skip_group(index);
    if (tokens_.get_kind(index + 1) == '<' && tokens_.is_word(index, "template"))
      return tokens_.skip_type_arguments(index + 1);
    if (kind != '@' || !tokens_.is_word(index + 1)) return index;
    if (tokens_.is_word(index + 1, "interface")) return index + 1;
    if (language_.has_feature(kAttributeLines)) {
      do {
        index = tokens_.skip_group(index);
      } while (!tokens_[index].starts_line || tokens_[index].indent > tokens_[index - 1].indent);
      return index;
    }
    index += 2;
    while (tokens_.has_kind(index, ".:") && tokens_.is_word(index + 1)) index += 2;
    return tokens_.get_kind(index) == '(' ? tokens_.skip_group(index) : index;
  }

  /// Stops at a blank line.
  size_t skip_attributes(size_t index) const {
    for (size_t next = 0; (next = skip_attribute(index)) != index;) {
      index = next;
      if (tokens_[index].follows_blank_line) break;
    }
    return index;
  }

  /// Whether the line that starts at `index` belongs to the definition at `begin`, although it is
  /// not indented further or follows a closing brace.
  bool is_continuation(size_t index, size_t begin) const {
    if (tokens_[index].indent < tokens_[begin].indent) return false;
    if (language_.has_feature(kBraces))
      return tokens_.has_kind(index, {'{', ',', ':', kArrowToken}) ||
             tokens_.is_word(index, "where requires noexcept");
    if (language_.has_feature(kTypeSignatures))
      return !tokens_.is_word(begin, language_.type_keywords) &&
             !tokens_.is_word(begin, language_.scope_keywords) &&
             tokens_.get_text(index) == tokens_.get_text(begin);
    return tokens_.is_word(index, "rescue ensure else") ||
           (tokens_.is_word(index, "private protected") && tokens_[index + 1].starts_line &&
            tokens_.is_word(begin, language_.type_keywords));
  }

  /// Returns the index after the last token of the definition at `begin`, at most `max_end`. It
  /// extends over its brackets and over the lines that are indented further. Indentation alone
  /// decides where brackets are unbalanced.
  size_t find_end(size_t begin, const Header& header, size_t max_end) const {
    const size_t indent = tokens_[begin].indent;
    const bool has_braces = language_.has_feature(kBraces);
    bool has_unbalanced_brace = false;
    size_t end = header.end_index;
    for (size_t index = end; index < max_end;) {
      const Token& token = tokens_[index];
      if (token.kind == kDirectiveToken) {
        ++index;
        continue;
      }
      if (token.starts_line) {
        const bool is_terminator =
            has_unbalanced_brace ? token.kind == '}' : tokens_.is_word(index, "end");
        if (is_terminator && token.indent == indent) return index + 1;
        const bool is_complete =
            has_braces && !has_unbalanced_brace && tokens_.has_kind(end - 1, "};");
        if ((is_complete || token.indent <= indent) && !is_continuation(index, begin)) break;
      }
      // The closing bracket of an enclosing construct.
      if (token.match_index < begin) break;
      const size_t next = tokens_.skip_group(index);
      const Token& last = tokens_[next - 1];
      const bool is_balanced = next > index + 1 && (!last.starts_line || last.indent >= indent);
      has_unbalanced_brace |= token.kind == '{' && !is_balanced;
      end = index = is_balanced ? next : index + 1;
    }
    return std::min(end, max_end);
  }

  std::string_view text_;
  const Language& language_;
  TokenSequence tokens_;
};

}  // namespace

std::vector<Definition> find_definitions(std::string_view text, const Language& language) {
  if (text.size() > kMaxSourceSize) return {};
  return DefinitionFinder(text, language).find_all();
}

}  // namespace gnomon::documents::code
