#include "documents/code/header_parser.h"

#include <algorithm>

#include "documents/ascii.h"

namespace gnomon::documents::code {
namespace {

constexpr size_t kMaxLookahead = TokenSequence::kMaxLookahead;
constexpr size_t kMaxModifierCount = 8;
constexpr size_t kMaxQualifierCount = 8;

constexpr std::string_view kModifiers =
    "abstract actual annotation async case companion const convenience data declare default "
    "dynamic expect export extern external file fileprivate final implicit indirect infix inline "
    "inner internal local mutable mutating nonisolated nonmutating open operator override package "
    "partial private private_class_method protected pub public readonly ref required return sealed "
    "static "
    "suspend tailrec typedef unsafe value";
/// These can precede parentheses and a body without defining a function.
constexpr std::string_view kStatementKeywords =
    "if else elif for foreach while do switch case try catch return throw new await yield using "
    "lock fixed with function";
/// These keywords are also the name of the function.
constexpr std::string_view kSpecialMethods = "init deinit subscript constructor";
constexpr std::string_view kImplicitQualifiers = "self this module exports prototype";
constexpr std::string_view kFunctionWrappers = "memo forwardRef useCallback observer";

bool is_macro_name(std::string_view word) {
  return word.size() > 2 && std::ranges::none_of(word, is_lower);
}

class HeaderParser {
 public:
  HeaderParser(const TokenSequence& tokens, const Language& language, size_t begin)
      : tokens_(tokens), language_(language), begin_(begin) {}

  std::optional<Header> parse() const {
    std::optional<Header> header = parse_keyword_header();
    if (!header && language_.has_feature(kTypedFunctions | kShorthandMethods))
      header = parse_signature();
    if (!header && language_.has_feature(kAssignedFunctions)) header = parse_assignment();
    if (!header && language_.has_feature(kTypeSignatures) && tokens_[begin_].indent == 0 &&
        tokens_.is_word(begin_) && tokens_.has_kind(begin_ + 1, {kDoubleColonToken, ':'}))
      header = make_header(DefinitionKind::kFunction, begin_, begin_);
    return header;
  }

 private:
  /// The tokens from `first_index` to `last_index` are the name.
  Header make_header(DefinitionKind kind, size_t first_index, size_t last_index) const {
    return {kind,
            {tokens_.get_text(first_index, last_index)},
            kind == DefinitionKind::kScope ? "" : tokens_.get_text(last_index),
            last_index + 1};
  }

  /// Returns a header for the qualified name from `first_index` to `last_index`, whose path has
  /// one element per word outside type arguments.
  Header make_qualified_header(DefinitionKind kind, size_t first_index, size_t last_index) const {
    Header header = make_header(kind, last_index, last_index);
    for (size_t index = first_index; index < last_index;
         index = tokens_.skip_type_arguments(index + 1)) {
      if (tokens_.is_word(index) && !tokens_.is_word(index, kImplicitQualifiers))
        header.path.insert(header.path.end() - 1, tokens_.get_text(index));
    }
    return header;
  }

  /// Returns the index of the last word of a name such as `a.b` or `A<T>::b`.
  size_t find_last_name(size_t index) const {
    for (size_t count = 0; count < kMaxQualifierCount; ++count) {
      const size_t next = tokens_.skip_type_arguments(index + 1);
      if (!tokens_.has_kind(next, {'.', kDoubleColonToken}) || tokens_[next].starts_line) break;
      const size_t word_index = next + (tokens_.get_kind(next + 1) == '~' ? 2 : 1);
      if (!tokens_.is_word(word_index)) break;
      index = word_index;
    }
    return index;
  }

  std::optional<DefinitionKind> classify_keyword(size_t index) const {
    if (tokens_.is_word(index, language_.function_keywords)) return DefinitionKind::kFunction;
    if (tokens_.is_word(index, language_.type_keywords)) return DefinitionKind::kType;
    if (tokens_.is_word(index, language_.scope_keywords)) return DefinitionKind::kScope;
    return std::nullopt;
  }

  /// Returns the index after the modifier at `index`, or `index` if there is none.
  size_t skip_modifier(size_t index) const {
    // `extern "C" fn` and `public @interface`.
    if (index > begin_ && tokens_.has_kind(index, {kStringToken, '@'})) return index + 1;
    if (tokens_.is_word(index, "pub") && tokens_.get_kind(index + 1) == '(')
      return tokens_.skip_group(index + 1);
    const bool is_modifier = tokens_.has_kind(index + 1, {kWordToken, kStringToken, '@'}) &&
                             tokens_.is_word(index, kModifiers);
    return is_modifier ? index + 1 : index;
  }

  /// `pub fn name`, `class Name`.
  std::optional<Header> parse_keyword_header() const {
    size_t index = begin_;
    std::optional<DefinitionKind> kind;
    for (size_t count = 0; !(kind = classify_keyword(index)); ++count) {
      const size_t next = skip_modifier(index);
      if (next == index || tokens_[next].starts_line || count == kMaxModifierCount)
        return std::nullopt;
      index = next;
    }
    // `enum class Name` and `class func name`.
    if (const auto second_kind = classify_keyword(index + 1);
        second_kind && tokens_.is_word(index + 2) && !tokens_[index + 2].starts_line &&
        language_.has_feature(kBraces) && !language_.has_feature(kReceivers)) {
      kind = second_kind;
      ++index;
    }
    if (language_.has_feature(kElaboratedTypes)) return parse_elaborated_type(*kind, index + 1);
    if (tokens_[index + 1].starts_line) return std::nullopt;
    if (*kind == DefinitionKind::kFunction) return parse_function_name(index + 1);
    if (tokens_.is_word(index, "impl")) return parse_implemented_type(index + 1);
    if (!tokens_.is_word(index + 1) || tokens_.is_word(index + 1, "extends implements"))
      return std::nullopt;
    const size_t last_index = find_last_name(index + 1);
    if (*kind == DefinitionKind::kScope && tokens_.get_kind(last_index + 1) == ';')
      return std::nullopt;
    Header header = make_header(*kind, index + 1, last_index);
    header.end_index = skip_primary_constructor(header.end_index);
    return header;
  }

  /// Returns the index after Kotlin's `<T> @Inject private constructor`, which may start a line, or
  /// `begin` if there is none.
  size_t skip_primary_constructor(size_t begin) const {
    size_t index = tokens_.skip_type_arguments(begin);
    for (size_t count = 0; count < kMaxModifierCount; ++count) {
      if (tokens_.is_word(index, "constructor")) return index + 1;
      const bool is_annotation = tokens_.get_kind(index) == '@';
      if (!is_annotation && !tokens_.is_word(index, kModifiers)) break;
      index += is_annotation ? 2 : 1;
      if (is_annotation && tokens_.get_kind(index) == '(') index = tokens_.skip_group(index);
    }
    return begin;
  }

  /// `index` follows the function keyword.
  std::optional<Header> parse_function_name(size_t index) const {
    constexpr DefinitionKind kKind = DefinitionKind::kFunction;
    if (tokens_.is_word(index - 1, kSpecialMethods)) {
      if (!tokens_.has_kind(index, "({?<")) return std::nullopt;
      return make_header(kKind, index - 1, index - 1);
    }
    if (language_.has_feature(kReceivers) && tokens_.get_kind(index) == '(')
      return parse_method_with_receiver(index);
    // `function* name`, `function &name` and `macro_rules! name`.
    if (tokens_.has_kind(index, "*&!") && tokens_.is_word(index + 1)) ++index;
    index = tokens_.skip_type_arguments(index);
    if (tokens_.get_kind(index) == kStringToken) return make_header(kKind, index, index);
    if (tokens_.get_text(index, index + 1) == "self.") index += 2;
    if (!tokens_.is_word(index)) return parse_operator_name(index);
    size_t last_index = find_last_name(index);
    // Lua's `function Type:name(`.
    if (tokens_.get_kind(last_index + 1) == ':' && tokens_.is_word(last_index + 2) &&
        tokens_.get_kind(last_index + 3) == '(')
      last_index += 2;
    Header header = make_qualified_header(kKind, index, last_index);
    // Ruby's `empty?`, `save!` and `name=(`.
    const bool is_setter = tokens_.get_text(last_index + 1, last_index + 2) == "=(";
    if ((is_setter || tokens_.has_kind(last_index + 1, "?!")) &&
        tokens_.is_attached(last_index + 1))
      header.path.back() = tokens_.get_text(last_index, last_index + 1);
    return header;
  }

  /// `def ==(other)`.
  std::optional<Header> parse_operator_name(size_t index) const {
    constexpr size_t kMaxOperatorTokenCount = 3;
    if (language_.has_feature(kAssignedFunctions)) return std::nullopt;
    for (size_t end = index + 1; end <= index + kMaxOperatorTokenCount; ++end) {
      if (!tokens_.has_kind(end - 1, "+-*/%<>=!~^&|[]") &&
          tokens_.get_kind(end - 1) != kFatArrowToken)
        break;
      if (tokens_.get_kind(end) != '(') continue;
      return Header{DefinitionKind::kFunction, {tokens_.get_text(index, end - 1)}, "", end};
    }
    return std::nullopt;
  }

  /// `(s *Stack[T]) Push(`, where `index` is the first parenthesis.
  std::optional<Header> parse_method_with_receiver(size_t index) const {
    const size_t name_index = tokens_.skip_group(index);
    if (!tokens_.is_word(name_index) || tokens_.get_kind(name_index + 1) != '(')
      return std::nullopt;
    Header header = make_header(DefinitionKind::kFunction, name_index, name_index);
    const size_t type_index = tokens_.find_in_line(index + 1, "[)") - 1;
    if (tokens_.is_word(type_index))
      header.path.insert(header.path.begin(), tokens_.get_text(type_index));
    return header;
  }

  /// Returns `Type` for Rust's `impl<T> Trait for Type<T> {`.
  std::optional<Header> parse_implemented_type(size_t index) const {
    size_t name_index = 0;
    for (size_t count = 0; count < kMaxLookahead; ++count) {
      index = tokens_.skip_type_arguments(index);
      if (tokens_.has_kind(index, {'{', ';', kEndToken}) || tokens_.is_word(index, "where")) break;
      if (tokens_.is_word(index) && !tokens_.is_word(index, "for")) name_index = index;
      index = tokens_.skip_group(index);
    }
    if (name_index == 0) return std::nullopt;
    return make_header(DefinitionKind::kScope, name_index, name_index);
  }

  bool is_macro(size_t index) const {
    return tokens_.is_word(index) && is_macro_name(tokens_.get_text(index));
  }

  /// Whether the token is a word that takes arguments in a C or C++ declaration, but is not the
  /// declared name.
  bool is_specifier_call(size_t index) const {
    if (!tokens_.is_word(index) || tokens_.get_kind(index + 1) != '(') return false;
    return is_macro(index) ||
           tokens_.is_word(index, "alignas decltype noexcept throw __attribute__ __declspec");
  }

  /// `API Name final : Base {` and `{...} Name;`, where `index` follows `struct`.
  std::optional<Header> parse_elaborated_type(DefinitionKind kind, size_t index) const {
    std::optional<Header> header;
    for (size_t count = 0; !tokens_.has_kind(index, "{:"); ++count) {
      if (count == kMaxModifierCount) return std::nullopt;
      if (is_specifier_call(index)) {
        index = tokens_.skip_group(index + 1);
      } else if (tokens_.get_kind(index) == '[' || tokens_.is_word(index, "final") ||
                 (header && !is_macro_name(header->path.back()) && is_macro(index))) {
        index = tokens_.skip_group(index);
      } else if (tokens_.is_word(index)) {
        header = make_header(kind, index, find_last_name(index));
        index = tokens_.skip_type_arguments(header->end_index);
      } else {
        return std::nullopt;
      }
    }
    for (size_t count = 0; tokens_.get_kind(index) != '{'; ++count) {
      if (count == 4 * kMaxLookahead || tokens_.has_kind(index, {';', kEndToken}))
        return std::nullopt;
      index = tokens_.skip_group(index);
    }
    const size_t alias_index = tokens_.skip_group(index);
    if (tokens_.is_word(begin_, "typedef") && alias_index > index + 1 &&
        tokens_.is_word(alias_index) && tokens_.has_kind(alias_index + 1, ";,"))
      header = make_header(kind, alias_index, alias_index);
    if (header) header->end_index = index;
    return header;
  }

  /// `static int Type::name(...) const {` and `async name(...) {`.
  std::optional<Header> parse_signature() const {
    const bool is_typed = language_.has_feature(kTypedFunctions);
    size_t index = begin_;
    for (size_t count = 0; count < kMaxLookahead / 2; ++count) {
      const Token& token = tokens_[index];
      if (index > begin_ && token.starts_line && (!is_typed || token.follows_blank_line)) break;
      if (token.kind != kWordToken) {
        size_t next = tokens_.skip_type_arguments(index);
        // Java's annotations, `extern "C"` and C#'s tuples can follow a modifier.
        if (!is_typed ? tokens_.has_kind(index, "*#")
                      : tokens_.has_kind(index, {'~', kDoubleColonToken}) ||
                            (index > begin_ &&
                             (tokens_.has_kind(index, "*&?[(@") || token.kind == kStringToken)))
          next = tokens_.skip_group(index);
        if (next == index) break;
        index = next;
        continue;
      }
      const size_t name_index = is_typed ? find_last_name(index) : index;
      const size_t parameters_index = find_parameters(name_index);
      if (tokens_.get_kind(parameters_index) != '(' ||
          is_return_type(name_index, parameters_index)) {
        index = parameters_index;
        continue;
      }
      const std::optional<size_t> body_index = find_body(tokens_.skip_group(parameters_index));
      if (!body_index || tokens_.is_word(begin_, kStatementKeywords) ||
          tokens_.is_word(index, kStatementKeywords))
        break;
      return make_signature_header(index, name_index, parameters_index, *body_index);
    }
    return std::nullopt;
  }

  /// Returns the index after the function name at `name_index` and its type arguments.
  size_t find_parameters(size_t name_index) const {
    if (!language_.has_feature(kTypedFunctions) || tokens_.get_text(name_index) != "operator")
      return tokens_.skip_type_arguments(name_index + 1);
    // The first token is part of the name even in `operator()`.
    return tokens_.find_in_line(name_index + 2, "(;");
  }

  /// Whether the parentheses precede the name, as in `EXPORT(int) name(` or `public (A, B) name(`.
  bool is_return_type(size_t word_index, size_t parenthesis_index) const {
    const size_t next = tokens_.skip_group(parenthesis_index);
    return language_.has_feature(kTypedFunctions) && tokens_.is_word(next) &&
           !tokens_[next].starts_line && !is_specifier_call(next) &&
           !tokens_.is_word(next, "const noexcept override throws") &&
           (is_specifier_call(word_index) || tokens_.is_word(word_index, kModifiers));
  }

  /// Whether the line at `index` is a macro, such as NOEXCEPT, between a declarator and its body.
  bool is_trailing_macro(size_t index) const {
    const size_t next = is_specifier_call(index) ? tokens_.skip_group(index + 1) : index + 1;
    return !is_macro(begin_) && is_macro(index) && tokens_.has_kind(next, "{:");
  }

  /// Returns the index of the body that follows the parameters that end before `index`.
  std::optional<size_t> find_body(size_t index) const {
    if (!language_.has_feature(kTypedFunctions) && !tokens_.has_kind(index, "{:"))
      return std::nullopt;
    // Initializers, a return type, exceptions or constraints.
    bool has_clause = false;
    for (size_t count = 0; count < 2 * kMaxLookahead; ++count, index = tokens_.skip_group(index)) {
      const Token& token = tokens_[index];
      if (token.kind == '{') return index;
      if (token.kind == kFatArrowToken && language_.has_feature(kTypedFunctions)) return index;
      if (tokens_.has_kind(index, {';', ')', '}', kEndToken})) return std::nullopt;
      if (token.starts_line && token.indent <= tokens_[begin_].indent &&
          !tokens_.has_kind(index, {':', ',', kArrowToken, kDirectiveToken}) &&
          !tokens_.is_word(index, "const noexcept requires") && !is_trailing_macro(index))
        return std::nullopt;
      has_clause |= tokens_.has_kind(index, {':', kArrowToken}) ||
                    tokens_.is_word(index, "throws where requires");
      if (!has_clause && !tokens_.has_kind(index, {kWordToken, kDirectiveToken, '(', '[', '&'}))
        return std::nullopt;
    }
    return std::nullopt;
  }

  Header make_signature_header(size_t first_index, size_t name_index, size_t parameters_index,
                               size_t body_index) const {
    Header header = make_qualified_header(DefinitionKind::kFunction, first_index, name_index);
    header.end_index = body_index;
    if (name_index > begin_ && tokens_.get_kind(name_index - 1) == '~') {
      header.path.back() = tokens_.get_text(name_index - 1, name_index);
    } else if (header.symbol == "operator") {
      header.path.back() = tokens_.get_text(name_index, parameters_index - 1);
      header.symbol = {};
    } else if (name_index == begin_ && tokens_[begin_].indent == 0 &&
               language_.has_feature(kElaboratedTypes) && is_macro_name(header.symbol)) {
      // TEST(Suite, Name) {
      header.path.back() = tokens_.get_text(name_index, tokens_.skip_group(parameters_index) - 1);
      header.symbol = {};
    }
    return header;
  }

  /// `const name: Type = (...) =>`, `a.name = function` and `name: function`.
  std::optional<Header> parse_assignment() const {
    constexpr size_t kMaxTargetCount = 3;
    size_t index = begin_;
    while (index < begin_ + kMaxModifierCount && tokens_.is_word(index) &&
           tokens_.has_kind(index + 1, {kWordToken, '#'}) && !tokens_[index + 1].starts_line)
      ++index;
    if (tokens_.get_kind(index) == '#') ++index;
    // The first target other than `module.exports` is the name.
    size_t first_index = 0;
    size_t last_index = 0;
    for (size_t count = 0; count < kMaxTargetCount && tokens_.is_word(index); ++count) {
      const size_t target_end = find_last_name(index) + 1;
      if (count == 0 || tokens_.is_word(last_index, "exports")) {
        first_index = index;
        last_index = target_end - 1;
      }
      index = target_end;
      std::optional<DefinitionKind> kind;
      if (tokens_.get_kind(index) == ':') {
        kind = classify_value(index + 1, true);
        // Otherwise the colon starts a type annotation.
        if (!kind) index = tokens_.find_in_line(index, "=,;");
      }
      if (!kind) {
        // R assigns with `<-`.
        const bool is_left_arrow = tokens_.get_text(index, index + 1) == "<-";
        if (!is_left_arrow && tokens_.get_kind(index) != '=') break;
        index += is_left_arrow ? 2 : 1;
        kind = classify_value(index, false);
      }
      if (!kind) continue;
      if (tokens_.is_word(last_index, "exports") && classify_keyword(index) &&
          tokens_.is_word(index + 1) && !tokens_.is_word(index + 1, "extends"))
        first_index = last_index = index + 1;
      return make_qualified_header(*kind, first_index, last_index);
    }
    return std::nullopt;
  }

  /// Returns the kind of the function or class expression at `index`. If `is_property`, an arrow
  /// needs a body in braces, since it might otherwise be a type.
  std::optional<DefinitionKind> classify_value(size_t index, bool is_property) const {
    if (!tokens_.has_kind(index, {kWordToken, '(', '<'})) return std::nullopt;
    if (const size_t callee = find_last_name(index); tokens_.is_word(callee, kFunctionWrappers))
      index = tokens_.skip_type_arguments(callee + 1) + 1;
    if (tokens_.is_word(index, "async extern packed")) ++index;
    // An immediately invoked function is in parentheses.
    if (tokens_.is_word(index + (tokens_.get_kind(index) == '(' ? 1 : 0), "function"))
      return DefinitionKind::kFunction;
    if (tokens_.is_word(index, "class struct enum union opaque") &&
        tokens_.is_word(index, language_.type_keywords))
      return DefinitionKind::kType;
    index = tokens_.skip_type_arguments(index);
    const bool has_parentheses = tokens_.get_kind(index) == '(';
    index = tokens_.skip_group(index);
    if (has_parentheses && tokens_.get_kind(index) == ':')
      index = tokens_.find_in_line(index, {&kFatArrowToken, 1});
    if (tokens_.get_kind(index) != kFatArrowToken) return std::nullopt;
    if (is_property && tokens_.get_kind(index + 1) != '{') return std::nullopt;
    return DefinitionKind::kFunction;
  }

  const TokenSequence& tokens_;
  const Language& language_;
  size_t begin_;
};

}  // namespace

std::optional<Header> parse_header(const TokenSequence& tokens, const Language& language,
                                   size_t begin) {
  return HeaderParser(tokens, language, begin).parse();
}

}  // namespace gnomon::documents::code
