#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "documents/code/token_sequence.h"

namespace gnomon::documents::code {

enum class DefinitionKind { kFunction, kType, kScope };

/// The part of a definition up to its name.
struct Header {
  DefinitionKind kind = DefinitionKind::kFunction;
  /// The qualifiers and then the name, as they appear in a heading.
  std::vector<std::string_view> path;
  /// The type or function that is defined. Empty for a scope or a macro invocation.
  std::string_view symbol;
  /// The index of a token after the name, up to the first token of the body.
  size_t end_index = 0;
};

/// Returns the header of the definition that starts at token `begin`, if there is one. Its
/// attributes are before `begin`.
std::optional<Header> parse_header(const TokenSequence& tokens, const Language& language,
                                   size_t begin);

}  // namespace gnomon::documents::code
