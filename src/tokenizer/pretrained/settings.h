#pragma once

#include <array>
#include <string_view>

#include "formats/json.h"

namespace gnomon::tokenizer {

/// The keyword arguments that `transformers` passes to a tokenizer class. Each source may be null.
struct TokenizerSettings {
  /// From the embedding pipeline's configuration.
  Json overrides;
  Json special_tokens_map;
  Json tokenizer_config;

  /// Returns the value from the first source that has `key`, even if that value is null.
  Json operator[](std::string_view key) const {
    if (overrides.contains(key)) return overrides[key];
    return special_tokens_map.contains(key) ? special_tokens_map[key] : tokenizer_config[key];
  }
  bool contains(std::string_view key) const {
    return overrides.contains(key) || special_tokens_map.contains(key) ||
           tokenizer_config.contains(key);
  }
};

/// The named special tokens, in the order in which `transformers` assigns ids to new ones.
inline constexpr std::array<std::string_view, 7> kSpecialTokenKeys = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

}  // namespace gnomon::tokenizer
