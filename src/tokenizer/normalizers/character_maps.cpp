// The normalizers that map each character independently of its context.

#include <utf8proc.h>

#include <optional>

#include "tokenizer/byte_encoding.h"
#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

/// Null leaves the character unchanged.
using CharacterReplacement = std::optional<std::string>;

class CharacterMapNormalizer final : public LocalNormalizer {
 public:
  explicit CharacterMapNormalizer(CharacterReplacement (*map)(char32_t)) : map_(map) {}

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    size_t copied_end = 0;
    for (size_t offset = 0; offset < input.size();) {
      const auto [code_point, size] = unicode::decode_character(input.bytes, offset);
      if (const CharacterReplacement replacement =
              code_point < unicode::kInvalidByteBase ? map_(code_point) : std::nullopt) {
        output.append_source(copied_end, offset);
        output.append_aligned(*replacement, offset);
        copied_end = offset + size;
      }
      offset += size;
    }
    output.append_source(copied_end, input.size());
  }

 private:
  CharacterReplacement (*map_)(char32_t);
};

CharacterReplacement map_lowercase(char32_t code_point) {
  if (code_point == U'\u0130') return "i\u0307";
  const auto lower = static_cast<char32_t>(utf8proc_tolower(static_cast<int32_t>(code_point)));
  return lower == code_point ? CharacterReplacement() : unicode::encode_character(lower);
}

template <unicode::Property kProperty>
CharacterReplacement remove_with_property(char32_t code_point) {
  return unicode::has_property(code_point, kProperty) ? "" : CharacterReplacement();
}

CharacterReplacement map_clean_text(char32_t code_point) {
  if (unicode::has_property(code_point, unicode::kControl)) return "";
  return unicode::has_property(code_point, unicode::kWhitespace) ? " " : CharacterReplacement();
}

CharacterReplacement pad_chinese_character(char32_t code_point) {
  constexpr std::pair<char32_t, char32_t> kRanges[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  for (const auto& [first, last] : kRanges) {
    if (code_point >= first && code_point <= last)
      return ' ' + unicode::encode_character(code_point) + ' ';
  }
  return std::nullopt;
}

CharacterReplacement map_nmt(char32_t code_point) {
  constexpr std::u32string_view kSpaces =
      U"\t\n\f\r\u1680\u200B\u200C\u200D\u200E\u200F\u2028\u2029\u2581\uFEFF\uFFFD";
  if (kSpaces.find(code_point) != kSpaces.npos) return " ";
  const bool is_control = (code_point > 0 && code_point < ' ') || code_point == 0x7F ||
                          code_point == 0x8F || code_point == 0x9F;
  return is_control ? "" : CharacterReplacement();
}

/// Not a LocalNormalizer: it also maps spaces and invalid UTF-8 bytes.
class ByteLevelNormalizer final : public Normalizer {
 public:
  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    for (size_t offset = 0; offset < input.size(); ++offset)
      output.append_aligned(encode_byte_level(input.bytes.substr(offset, 1)), offset);
  }
  bool supports_windowing() const override { return false; }
};

}  // namespace

std::shared_ptr<const Normalizer> make_strip_accents() {
  return std::make_shared<CharacterMapNormalizer>(remove_with_property<unicode::kCombining>);
}

std::shared_ptr<const Normalizer> make_nmt() {
  return std::make_shared<CharacterMapNormalizer>(map_nmt);
}

std::shared_ptr<const Normalizer> make_byte_level_normalizer() {
  return std::make_shared<ByteLevelNormalizer>();
}

std::shared_ptr<const Normalizer> make_lowercase() {
  return std::make_shared<CharacterMapNormalizer>(map_lowercase);
}

Normalizers make_bert_normalizers(const BertNormalizerOptions& options) {
  Normalizers normalizers;
  if (options.clean_text)
    normalizers.push_back(std::make_shared<CharacterMapNormalizer>(map_clean_text));
  if (options.handle_chinese_chars)
    normalizers.push_back(std::make_shared<CharacterMapNormalizer>(pad_chinese_character));
  if (options.strip_accents) {
    normalizers.push_back(make_unicode_form(UnicodeForm::kNfd));
    normalizers.push_back(
        std::make_shared<CharacterMapNormalizer>(remove_with_property<unicode::kAccent>));
  }
  if (options.lowercase) normalizers.push_back(make_lowercase());
  return normalizers;
}

}  // namespace gnomon::tokenizer
