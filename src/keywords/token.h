#pragma once

#include <cstdint>

namespace gnomon::keywords {

/// A 64-bit hash of a normalized word. Posting lists need no dictionary.
using Term = uint64_t;

/// A term with its byte range in the original text.
struct Token {
  Term term;
  uint32_t begin;
  uint32_t end;

  bool operator==(const Token&) const = default;
};

}  // namespace gnomon::keywords
