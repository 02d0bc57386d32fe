#include "tokenizer/fingerprint.h"

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/bytes.h"
#include "core/errors.h"

namespace gnomon::tokenizer {
namespace {

/// These cover the template, case, accents, whitespace, digits, punctuation and several scripts.
constexpr std::string_view kProbeTexts[] = {
    "",
    "the tokenizer splits uncharacteristically long words into subwords",
    "Mixed CASE, camelCase and snake_case: it's 3.14159 (or 1,234,567)!",
    "  leading spaces,\ttabs,  double spaces\nand a trailing newline\n",
    "Caf\u00e9 cafe\u0301 Stra\u00dfe \ufb01n \uff21\uff11",
    "Привет Ελλάδα 中文分词 ひらがな 한국어 हिन्दी \U0001f44d"};

/// Replaces the length of an id with no token, or of a probe text that fails to encode.
constexpr uint32_t kAbsentLength = UINT32_MAX;

void append_uint32(size_t value, std::string& bytes) {
  for (int shift = 0; shift < 32; shift += 8) bytes.push_back(static_cast<char>(value >> shift));
}

}  // namespace

std::string compute_fingerprint(const Tokenizer& tokenizer) {
  std::string bytes;
  const size_t id_count = tokenizer.vocabulary_size();
  append_uint32(id_count, bytes);
  for (size_t id = 0; id < id_count; ++id) {
    const auto token = tokenizer.id_to_token(static_cast<TokenId>(id));
    append_uint32(token ? token->size() : kAbsentLength, bytes);
    if (token) bytes += *token;
  }
  for (const std::string_view text : kProbeTexts) {
    try {
      const std::vector<TokenId> ids = tokenizer.encode(text);
      append_uint32(ids.size(), bytes);
      for (const TokenId id : ids) append_uint32(id, bytes);
    } catch (const Error&) {
      // A vocabulary without an unknown token rejects characters that it lacks.
      append_uint32(kAbsentLength, bytes);
    }
  }
  return fmt::format("{:016x}", hash_bytes(bytes));
}

}  // namespace gnomon::tokenizer
