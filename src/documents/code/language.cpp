#include "documents/code/language.h"

#include <string>

#include "documents/ascii.h"
#include "documents/source_reader.h"

namespace gnomon::documents::code {
namespace {

constexpr uint32_t kCFamily = kSlashComments | kBraces;

constexpr Language kLanguages[] = {
    {.file_patterns = ".py .pyi .pyw .pyx .bzl .gd",
     .features = kHashComments | kTripleQuotes,
     .function_keywords = "def func",
     .type_keywords = "class",
     .interpreters = "python pypy"},
    {.file_patterns = ".js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte",
     .features =
         kCFamily | kTemplateLiterals | kRegexLiterals | kShorthandMethods | kAssignedFunctions,
     .function_keywords = "function",
     .type_keywords = "class interface enum type",
     .scope_keywords = "namespace module",
     .interpreters = "node nodejs deno bun"},
    {.file_patterns = ".c .h .cc .cpp .cxx .c++ .hh .hpp .hxx .h++ .inl .ipp .tcc .cu .cuh .m .mm "
                      ".ino .glsl .hlsl .metal",
     .features = kCFamily | kCharacterLiterals | kRawStrings | kPreprocessor | kTypedFunctions |
                 kElaboratedTypes | kBracketAttributes,
     .type_keywords = "class struct union enum",
     .scope_keywords = "namespace"},
    {.file_patterns = ".java .groovy",
     .features = kCFamily | kTripleQuotes | kTypedFunctions,
     .type_keywords = "class interface enum record trait"},
    {.file_patterns = ".cs",
     .features = kCFamily | kTripleQuotes | kRawStrings | kPreprocessor | kTypedFunctions |
                 kBracketAttributes,
     .type_keywords = "class interface enum struct record",
     .scope_keywords = "namespace"},
    {.file_patterns = ".go",
     .features = kCFamily | kBacktickStrings | kReceivers,
     .function_keywords = "func",
     .type_keywords = "type"},
    {.file_patterns = ".rs",
     .features = kCFamily | kCharacterLiterals | kMultilineStrings | kRawStrings,
     .function_keywords = "fn macro_rules",
     .type_keywords = "struct enum union trait type",
     .scope_keywords = "impl mod"},
    {.file_patterns = ".php",
     .features = kCFamily | kHashComments | kHeredocs,
     .function_keywords = "function",
     .type_keywords = "class interface trait enum",
     .interpreters = "php"},
    {.file_patterns = ".rb .rake .gemspec .cr rakefile gemfile",
     .features = kHashComments | kRegexLiterals | kHeredocs,
     .function_keywords = "def",
     .type_keywords = "class module",
     .block_comment_begin = "=begin",
     .block_comment_end = "\n=end",
     .interpreters = "ruby"},
    {.file_patterns = ".kt .kts",
     .features = kCFamily | kTripleQuotes | kBacktickStrings,
     .function_keywords = "fun constructor init",
     .type_keywords = "class interface object enum typealias"},
    {.file_patterns = ".swift",
     .features = kCFamily | kTripleQuotes | kPreprocessor,
     .function_keywords = "func init deinit subscript",
     .type_keywords = "class struct enum protocol actor typealias",
     .scope_keywords = "extension"},
    {.file_patterns = ".sh .bash .zsh .ksh .ps1 .psm1",
     .features =
         kHashComments | kMultilineStrings | kHeredocs | kShellWords | kBraces | kShorthandMethods,
     .function_keywords = "function",
     .interpreters = "sh bash zsh ksh dash"},
    {.file_patterns = ".scala .sc",
     .features = kCFamily | kCharacterLiterals | kTripleQuotes,
     .function_keywords = "def",
     .type_keywords = "class trait object enum"},
    {.file_patterns = ".dart",
     .features = kCFamily | kTripleQuotes | kTypedFunctions,
     .type_keywords = "class mixin enum",
     .scope_keywords = "extension"},
    {.file_patterns = ".zig",
     .features = kCFamily | kAssignedFunctions,
     .function_keywords = "fn test",
     .type_keywords = "struct enum union opaque"},
    {.file_patterns = ".lua",
     .features = kDashComments | kAssignedFunctions,
     .function_keywords = "function",
     .block_comment_begin = "--[[",
     .block_comment_end = "]]",
     .interpreters = "lua luajit"},
    {.file_patterns = ".ex .exs",
     .features = kHashComments | kTripleQuotes | kAttributeLines,
     .function_keywords = "def defp defmacro defmacrop defguard defdelegate",
     .type_keywords = "defmodule defprotocol",
     .scope_keywords = "defimpl",
     .interpreters = "elixir"},
    {.file_patterns = ".hs .elm .purs",
     .features = kDashComments | kCharacterLiterals | kTypeSignatures,
     .type_keywords = "data newtype type class",
     .scope_keywords = "instance",
     .block_comment_begin = "{-",
     .block_comment_end = "-}"},
    {.file_patterns = ".pl .pm",
     .features = kHashComments | kRegexLiterals | kHeredocs | kBraces,
     .function_keywords = "sub",
     .block_comment_begin = "=head",
     .block_comment_end = "\n=cut",
     .interpreters = "perl"},
    {.file_patterns = ".r",
     .features = kHashComments | kBraces | kAssignedFunctions,
     .function_keywords = "function"},
    {.file_patterns = ".jl .nim .tcl .awk .fish .coffee",
     .features = kHashComments | kCharacterLiterals | kTripleQuotes,
     .function_keywords = "function macro proc func method",
     .type_keywords = "struct class",
     .interpreters = "julia awk fish tclsh"},
    {.file_patterns = ".proto .thrift .sol .d .v .sv .fs .ml .mli .erl .hrl .clj .cljs .el .lisp "
                      ".scm .f90 .pas .vb .vim .asm .s",
     .features = kCFamily | kCharacterLiterals,
     .function_keywords = "function fn rpc subroutine procedure",
     .type_keywords = "message service contract interface struct class enum"},
};

constexpr std::string_view kConfigurationPatterns =
    ".json .jsonc .json5 .yaml .yml .toml .ini .cfg .conf .properties .env .xml .css .scss .less "
    ".sql .graphql .tf .hcl .nix .cmake .mk .gradle .bazel .bat .cmd .lock makefile gnumakefile "
    "dockerfile containerfile cmakelists.txt requirements.txt";

bool matches_file(std::string_view patterns, std::string_view name, std::string_view extension) {
  return contains_word(patterns, extension) || contains_word(patterns, name);
}

/// Returns "python" for "#!/usr/bin/env python3.12".
std::string_view parse_interpreter(std::string_view text) {
  if (!consume_prefix(text, "#!")) return {};
  for (std::string_view line = consume_line(text); !line.empty();) {
    line = skip_characters(line, " \t");
    std::string_view word = line.substr(0, line.find_first_of(" \t"));
    line.remove_prefix(word.size());
    word.remove_prefix(word.rfind('/') + 1);
    if (word != "env" && !word.starts_with('-'))
      return word.substr(0, word.find_last_not_of("0123456789.") + 1);
  }
  return {};
}

}  // namespace

bool contains_word(std::string_view list, std::string_view word) {
  if (word.empty()) return false;
  for (size_t offset = list.find(word); offset != list.npos; offset = list.find(word, offset + 1)) {
    const size_t end = offset + word.size();
    if ((offset == 0 || list[offset - 1] == ' ') && (end == list.size() || list[end] == ' '))
      return true;
  }
  return false;
}

const Language* find_language(const std::filesystem::path& path, std::string_view text) {
  const std::string name = to_lower_ascii(path.filename().native());
  const std::string extension = get_format_extension(path);
  for (const Language& language : kLanguages) {
    if (matches_file(language.file_patterns, name, extension)) return &language;
  }
  const std::string_view interpreter = parse_interpreter(text);
  for (const Language& language : kLanguages) {
    if (contains_word(language.interpreters, interpreter)) return &language;
  }
  return nullptr;
}

bool is_configuration_file(const std::filesystem::path& path) {
  return matches_file(kConfigurationPatterns, to_lower_ascii(path.filename().native()),
                      get_format_extension(path));
}

}  // namespace gnomon::documents::code
