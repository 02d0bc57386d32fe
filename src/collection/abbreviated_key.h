#pragma once

#include <cstdint>
#include <string_view>

namespace gnomon::collection {

using AbbreviatedKey = unsigned __int128;

/// Returns the first 16 bytes of `value`, zero-padded, as a big-endian integer. Unequal keys have
/// the byte order of their values, so only equal ones require a string comparison.
inline AbbreviatedKey abbreviate_value(std::string_view value) {
  uint64_t words[2] = {};
  value.copy(reinterpret_cast<char*>(words), sizeof words);
  return AbbreviatedKey{__builtin_bswap64(words[0])} << 64 | __builtin_bswap64(words[1]);
}

}  // namespace gnomon::collection
