#pragma once

#include <string_view>
#include <vector>

#include "documents/code/header_parser.h"
#include "documents/code/language.h"

namespace gnomon::documents::code {

struct Definition {
  Header header;
  /// Whole lines, including the leading comments and attributes.
  size_t begin = 0;
  size_t end = 0;
  /// The number of enclosing definitions.
  size_t depth = 0;
};

/// Returns the definitions that start a line of `text`, each before those that it encloses. Accepts
/// fragments and unbalanced brackets. Returns none for a text over 16 MiB, which bounds the memory
/// of the tokens.
std::vector<Definition> find_definitions(std::string_view text, const Language& language);

}  // namespace gnomon::documents::code
