#pragma once

#include <array>
#include <string_view>

#include "tokenizer/pattern.h"

namespace gnomon::tokenizer {

/// A split pattern that has a SIMD scanner, which is selected only if `expression` matches exactly.
struct BuiltinPattern {
  enum class Family { kGpt2, kLlama3, kCl100k, kQwen2, kO200k };

  std::string_view name;
  Family family;
  RegexDialect dialect;
  std::string_view expression;
};

inline constexpr std::array<BuiltinPattern, 5> kBuiltinPatterns = {{
    {"gpt2", BuiltinPattern::Family::kGpt2, RegexDialect::kOniguruma,
     R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"},
    {"llama3", BuiltinPattern::Family::kLlama3, RegexDialect::kOniguruma,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
     R"(\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"cl100k", BuiltinPattern::Family::kCl100k, RegexDialect::kTiktoken,
     R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+|)"
     R"(\s++$|\s*[\r\n]|\s+(?!\S)|\s)"},
    {"qwen2", BuiltinPattern::Family::kQwen2, RegexDialect::kOniguruma,
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|)"
     R"(\s*[\r\n]+|\s+(?!\S)|\s+)"},
    {"o200k", BuiltinPattern::Family::kO200k, RegexDialect::kOniguruma,
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
     R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
     R"((?i:'s|'t|'re|'ve|'m|'ll|'d)?|)"
     R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
}};

}  // namespace gnomon::tokenizer
