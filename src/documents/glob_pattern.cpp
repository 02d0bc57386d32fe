#include "documents/glob_pattern.h"

#include <algorithm>
#include <optional>
#include <span>

#include "documents/ascii.h"

namespace gnomon::documents {
namespace {

using namespace std::string_view_literals;
using ByteSet = std::bitset<256>;

/// Each POSIX class as inclusive (first, last) pairs. Git's "space" excludes \v and \f.
constexpr std::pair<std::string_view, std::string_view> kCharacterClasses[] = {
    {"alnum", "09AZaz"},   {"alpha", "AZaz"},
    {"blank", "  \t\t"},   {"cntrl", "\0\x1f\x7f\x7f"sv},
    {"digit", "09"},       {"graph", "!~"},
    {"lower", "az"},       {"print", " ~"},
    {"punct", "!/:@[`{~"}, {"space", "  \t\n\r\r"},
    {"upper", "AZ"},       {"xdigit", "09AFaf"}};

void insert_byte_range(ByteSet& bytes, uint8_t first, uint8_t last, bool ignore_case) {
  for (unsigned byte = first; byte <= last; ++byte) {
    bytes.set(byte);
    if (ignore_case) bytes.set(static_cast<uint8_t>(to_lower_ascii(static_cast<char>(byte))));
  }
}

/// Consumes one byte, or a backslash and the byte it escapes. Returns nullopt at the end.
std::optional<char> consume_byte(std::string_view& pattern) {
  consume_prefix(pattern, "\\");
  if (pattern.empty()) return std::nullopt;
  const char byte = pattern[0];
  pattern.remove_prefix(1);
  return byte;
}

/// Returns "name" if `pattern` begins with "[:name:]".
std::optional<std::string_view> get_class_name(std::string_view pattern) {
  if (!pattern.starts_with("[:")) return std::nullopt;
  const size_t end = pattern.find(']');
  if (end == pattern.npos || end < 3 || pattern[end - 1] != ':') return std::nullopt;
  return pattern.substr(2, end - 3);
}

/// Consumes a bracket expression whose '[' is already consumed. Returns nullopt if it is malformed.
/// With `ignore_case` the set is tested against lower-cased bytes. As in git, ranges and classes
/// are folded, while a single upper-case member is not and therefore never matches.
std::optional<ByteSet> consume_bracket_expression(std::string_view& pattern, bool ignore_case) {
  const bool is_negated = consume_prefix(pattern, "!") || consume_prefix(pattern, "^");
  ByteSet bytes;
  do {
    if (const auto name = get_class_name(pattern)) {
      const auto* entry =
          std::ranges::find(kCharacterClasses, *name, [](const auto& pair) { return pair.first; });
      if (entry == std::end(kCharacterClasses)) return std::nullopt;
      for (size_t i = 0; i < entry->second.size(); i += 2)
        insert_byte_range(bytes, entry->second[i], entry->second[i + 1], ignore_case);
      pattern.remove_prefix(name->size() + "[::]"sv.size());
      continue;
    }
    const auto first = consume_byte(pattern);
    if (!first) return std::nullopt;
    bytes.set(static_cast<uint8_t>(*first));
    if (!pattern.starts_with('-') || pattern.starts_with("-]")) continue;
    pattern.remove_prefix(1);
    const auto last = consume_byte(pattern);
    if (!last) return std::nullopt;
    insert_byte_range(bytes, *first, *last, ignore_case);
  } while (!consume_prefix(pattern, "]"));
  return is_negated ? ~bytes : bytes;
}

}  // namespace

GlobPattern::GlobPattern(std::string_view pattern, bool ignore_case, size_t component_offset)
    : ignore_case_(ignore_case) {
  for (std::string_view remaining_pattern = pattern; !remaining_pattern.empty();) {
    const char first = remaining_pattern[0];
    if (first == '*') {
      const size_t offset = pattern.size() - remaining_pattern.size();
      add_asterisks(remaining_pattern,
                    offset == 0 || offset == component_offset || pattern[offset - 1] == '/');
      continue;
    }
    const auto byte = consume_byte(remaining_pattern);
    if (!byte) {
      add_byte_set({});
    } else if (first == '?') {
      add_byte_set(~ByteSet());
    } else if (first == '[') {
      add_byte_set(consume_bracket_expression(remaining_pattern, ignore_case).value_or(ByteSet()));
    } else {
      // Git does not fold an escaped byte.
      add_literal(ignore_case && first != '\\' ? to_lower_ascii(*byte) : *byte);
    }
  }
}

void GlobPattern::add_literal(char byte) {
  tokens_.push_back({Kind::kLiteral, static_cast<uint8_t>(byte)});
}

void GlobPattern::add_byte_set(ByteSet bytes) {
  tokens_.push_back({Kind::kByteSet, static_cast<uint32_t>(byte_sets_.size())});
  byte_sets_.push_back(bytes.reset('/'));
}

void GlobPattern::add_asterisks(std::string_view& pattern, bool begins_component) {
  const size_t count = std::min(pattern.find_first_not_of('*'), pattern.size());
  pattern.remove_prefix(count);
  Kind kind = Kind::kStar;
  if (count >= 2 && begins_component) {
    if (consume_prefix(pattern, "/")) {
      kind = Kind::kDirectories;
    } else if (pattern.empty() || pattern.starts_with("\\/")) {
      kind = Kind::kGlobstar;
    }
  }
  tokens_.push_back({kind});
}

bool GlobPattern::is_valid() const {
  return std::ranges::all_of(byte_sets_, [](const ByteSet& bytes) { return bytes.any(); });
}

bool GlobPattern::matches_byte(Token token, char byte) const {
  const auto value = static_cast<uint8_t>(ignore_case_ ? to_lower_ascii(byte) : byte);
  return token.kind == Kind::kLiteral ? value == token.value : byte_sets_[token.value][value];
}

bool GlobPattern::matches(std::string_view path) const {
  // The fixed-width prefix and suffix reject nearly every path without an allocation.
  std::span<const Token> tokens = tokens_;
  for (; !tokens.empty() && tokens.front().is_single_byte(); tokens = tokens.subspan(1)) {
    if (path.empty() || !matches_byte(tokens.front(), path.front())) return false;
    path.remove_prefix(1);
  }
  for (; !tokens.empty() && tokens.back().is_single_byte();
       tokens = tokens.first(tokens.size() - 1)) {
    if (path.empty() || !matches_byte(tokens.back(), path.back())) return false;
    path.remove_suffix(1);
  }

  // reachable[n] is whether the tokens processed so far match the first n bytes of `path`.
  std::vector<uint8_t> reachable(path.size() + 1);
  reachable[0] = true;
  for (const Token token : tokens) {
    if (token.is_single_byte()) {
      for (size_t n = path.size(); n > 0; --n)
        reachable[n] = reachable[n - 1] && matches_byte(token, path[n - 1]);
      reachable[0] = false;
      continue;
    }
    bool has_started = false;
    for (size_t n = 1; n <= path.size(); ++n) {
      const bool is_slash = path[n - 1] == '/';
      has_started = (has_started || reachable[n - 1]) && (!is_slash || token.kind != Kind::kStar);
      reachable[n] |= has_started && (is_slash || token.kind != Kind::kDirectories);
    }
    if (std::ranges::find(reachable, uint8_t{1}) == reachable.end()) return false;
  }
  return reachable.back();
}

}  // namespace gnomon::documents
