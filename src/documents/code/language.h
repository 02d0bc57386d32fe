#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace gnomon::documents::code {

enum Feature : uint32_t {
  // Lexical features.
  kSlashComments = 1 << 0,
  kHashComments = 1 << 1,
  kDashComments = 1 << 2,
  kCharacterLiterals = 1 << 3,  ///< A single quote encloses one character, or is punctuation.
  kTripleQuotes = 1 << 4,
  kMultilineStrings = 1 << 5,  ///< An ordinary string may contain a line break.
  kBacktickStrings = 1 << 6,   ///< Without escapes.
  kTemplateLiterals = 1 << 7,
  kRawStrings = 1 << 8,  ///< R"x(...)x", r#"..."# and @"...".
  kRegexLiterals = 1 << 9,
  kHeredocs = 1 << 10,
  kPreprocessor = 1 << 11,
  kShellWords = 1 << 12,  ///< Words contain hyphens, and a backslash escapes any character.

  // Forms of definitions.
  kBraces = 1 << 16,             ///< Bodies are in braces. Otherwise only indentation nests.
  kTypedFunctions = 1 << 17,     ///< int name(...) {
  kShorthandMethods = 1 << 18,   ///< name(...) {
  kAssignedFunctions = 1 << 19,  ///< name = function
  kElaboratedTypes = 1 << 20,    ///< `struct name` may be a use of the type.
  kReceivers = 1 << 21,          ///< func (s *Type) name(
  kTypeSignatures = 1 << 22,     ///< name :: Type
  kBracketAttributes = 1 << 23,  ///< [Attribute]
  kAttributeLines = 1 << 24,     ///< An @attribute extends to the end of its line.
};

/// Each list is separated by spaces.
struct Language {
  /// Extensions with their dot, and file names, in lower case.
  std::string_view file_patterns;
  uint32_t features = 0;
  std::string_view function_keywords = {};
  std::string_view type_keywords = {};
  /// These open a named scope without defining a type.
  std::string_view scope_keywords = {};
  /// Delimiters in addition to those of `features`.
  std::string_view block_comment_begin = {};
  std::string_view block_comment_end = {};
  /// Program names in a shebang line, without a version.
  std::string_view interpreters = {};

  bool has_feature(uint32_t feature_mask) const { return (features & feature_mask) != 0; }
};

/// Returns the programming language of a file, or null. The shebang line of `text` applies if the
/// name has no known extension.
const Language* find_language(const std::filesystem::path& path, std::string_view text = {});

/// Whether `path` names a configuration, data, style or build file, which has no definitions.
bool is_configuration_file(const std::filesystem::path& path);

/// Whether `word` is an element of the space-separated `list`.
bool contains_word(std::string_view list, std::string_view word);

}  // namespace gnomon::documents::code
