#include "tokenizer/normalizers/charsmap.h"

#include <simdutf.h>

#include <cstring>

#include "core/errors.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {

Charsmap::Charsmap(std::string_view blob) {
  if (blob.empty()) return;
  uint32_t trie_bytes = 0;
  if (blob.size() < sizeof trie_bytes) {
    throw_error<FormatError>("precompiled_charsmap has {} bytes; expected at least {}", blob.size(),
                             sizeof trie_bytes);
  }
  std::memcpy(&trie_bytes, blob.data(), sizeof trie_bytes);
  if (trie_bytes < sizeof trie_bytes || trie_bytes > blob.size() - sizeof trie_bytes) {
    throw_error<FormatError>(
        "precompiled_charsmap is truncated or corrupt: trie size = {} bytes; expected {} to {}",
        trie_bytes, sizeof trie_bytes, blob.size() - sizeof trie_bytes);
  }
  if (!simdutf::validate_utf8(blob.substr(sizeof trie_bytes + trie_bytes)))
    throw_error<FormatError>(
        "precompiled_charsmap is corrupt: its replacements are not valid UTF-8");
  units_.resize(trie_bytes / sizeof trie_bytes);
  std::memcpy(units_.data(), blob.data() + sizeof trie_bytes, units_.size() * sizeof trie_bytes);
  replacements_ = blob.substr(sizeof trie_bytes + trie_bytes);
}

Charsmap::Rule Charsmap::find_rule(std::string_view text, bool stop_at_first) const {
  const auto get_child_offset = [](uint32_t unit) { return unit >> 10 << ((unit & 1 << 9) >> 6); };
  Rule rule;
  size_t node = empty() ? 0 : get_child_offset(units_[0]);
  for (size_t i = 0; i < text.size() && text[i] != '\0'; ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    node ^= byte;
    if (node >= units_.size() || (units_[node] & 0x800000FF) != byte) break;
    const bool has_leaf = (units_[node] & 1 << 8) != 0;
    node ^= get_child_offset(units_[node]);
    if (!has_leaf) continue;
    const size_t replacement_offset = node < units_.size() ? units_[node] & 0x7FFFFFFF : SIZE_MAX;
    if (replacement_offset >= replacements_.size() ||
        unicode::is_continuation_byte(replacements_[replacement_offset])) {
      throw_error<FormatError>(
          "precompiled_charsmap is corrupt: replacement offset {} does not start a character in "
          "its {} bytes of replacements",
          replacement_offset, replacements_.size());
    }
    rule = {i + 1, &replacements_[replacement_offset]};
    if (stop_at_first) break;
  }
  return rule;
}

}  // namespace gnomon::tokenizer
