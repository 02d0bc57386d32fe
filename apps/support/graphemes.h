#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace gnomon {

/// An extended grapheme cluster, as a terminal displays it.
struct Grapheme {
  /// The result of `escape_for_terminal`.
  std::string text;
  /// The byte offset in the input.
  size_t offset = 0;
  /// An upper bound on the columns that `text` occupies.
  size_t width = 0;
};

/// Each invalid UTF-8 byte is a grapheme.
std::vector<Grapheme> split_graphemes(std::string_view text);

}  // namespace gnomon
