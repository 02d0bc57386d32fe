#pragma once

#include <bitset>
#include <cstdint>
#include <string_view>
#include <vector>

namespace gnomon::documents {

/// The bytes that have a special meaning in a pattern.
inline constexpr std::string_view kGlobCharacters = "*?[\\";

/// A path pattern with the syntax of gitignore(5): `?`, `*`, `**`, `[...]` and backslash escapes.
/// It matches bytes, in O(pattern length * path length). A malformed pattern matches nothing.
class GlobPattern {
 public:
  /// A `**` at `component_offset` is treated as if it began a path component.
  GlobPattern(std::string_view pattern, bool ignore_case, size_t component_offset = 0);

  bool matches(std::string_view path) const;
  /// False for a malformed pattern.
  bool is_valid() const;

 private:
  using ByteSet = std::bitset<256>;
  enum class Kind : uint8_t {
    kLiteral,
    kByteSet,      ///< `?` or `[...]`.
    kStar,         ///< Any bytes except '/'.
    kGlobstar,     ///< Any bytes.
    kDirectories,  ///< `**/`: nothing, or any bytes that end with '/'.
  };
  struct Token {
    Kind kind;
    /// The byte of a kLiteral, or the index into `byte_sets_` of a kByteSet.
    uint32_t value = 0;

    bool is_single_byte() const { return kind == Kind::kLiteral || kind == Kind::kByteSet; }
  };

  void add_literal(char byte);
  void add_byte_set(ByteSet bytes);
  /// Consumes the run of asterisks that begins `pattern`.
  void add_asterisks(std::string_view& pattern, bool begins_component);
  bool matches_byte(Token token, char byte) const;

  std::vector<Token> tokens_;
  std::vector<ByteSet> byte_sets_;
  bool ignore_case_;
};

}  // namespace gnomon::documents
