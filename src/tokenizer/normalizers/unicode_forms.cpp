// NFD, NFKD, NFC and NFKC as of Unicode 9, the version in `tokenizers`. Normalization is stable for
// assigned characters, so utf8proc's newer data gives the same results once later characters are
// masked.

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

struct DecomposedCharacter {
  char32_t code_point;
  int combining_class;
  /// The number of input characters that this character consumes.
  int consumed_count;
};

int get_combining_class(char32_t code_point) {
  return unicode::has_property(code_point, unicode::kNormalizable)
             ? utf8proc_get_property(static_cast<int32_t>(code_point))->combining_class
             : 0;
}

bool can_compose_with_previous(char32_t code_point) {
  const bool is_jamo = (code_point >= 0x1161 && code_point <= 0x1175) ||
                       (code_point >= 0x11A8 && code_point <= 0x11C2);
  return is_jamo || (code_point < unicode::kInvalidByteBase &&
                     utf8proc_get_property(static_cast<int32_t>(code_point))->comb_issecond);
}

/// Returns the primary composite of `first` and `second`, or 0 if there is none.
char32_t compose_pair(char32_t first, char32_t second) {
  if (first >= unicode::kInvalidByteBase || !can_compose_with_previous(second)) return 0;
  std::array pair = {static_cast<int32_t>(first), static_cast<int32_t>(second)};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  const bool is_composed = utf8proc_normalize_utf32(pair.data(), 2, options) == 1;
  return is_composed && unicode::has_property(pair[0], unicode::kNormalizable) ? pair[0] : 0;
}

void apply_canonical_ordering(Buffer<DecomposedCharacter>& characters) {
  const auto is_mark = [](const DecomposedCharacter& character) {
    return character.combining_class != 0;
  };
  for (DecomposedCharacter* run = characters.begin();
       (run = std::find_if(run, characters.end(), is_mark)) != characters.end();) {
    DecomposedCharacter* end = std::find_if_not(run, characters.end(), is_mark);
    if (end - run > 1)
      std::ranges::stable_sort(run, end, {}, &DecomposedCharacter::combining_class);
    run = end;
  }
}

void apply_canonical_composition(Buffer<DecomposedCharacter>& characters) {
  DecomposedCharacter* starter = nullptr;
  DecomposedCharacter* output = characters.begin();
  for (const DecomposedCharacter character : characters) {
    const bool is_unblocked =
        starter != nullptr &&
        (output - 1 == starter || output[-1].combining_class < character.combining_class);
    if (const char32_t composite =
            is_unblocked ? compose_pair(starter->code_point, character.code_point) : 0) {
      starter->code_point = composite;
      starter->consumed_count += character.consumed_count;
      continue;
    }
    if (character.combining_class == 0) starter = output;
    *output++ = character;
  }
  characters.set_end(output);
}

class UnicodeFormNormalizer final : public LocalNormalizer {
 public:
  explicit UnicodeFormNormalizer(UnicodeForm form)
      : uses_compatibility_(form == UnicodeForm::kNfkd || form == UnicodeForm::kNfkc),
        composes_(form == UnicodeForm::kNfc || form == UnicodeForm::kNfkc) {}

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    Buffer<DecomposedCharacter> characters;
    for (size_t offset = 0; offset < input.size();) {
      const auto [code_point, size] = unicode::decode_character(input.bytes, offset);
      append_decomposition(code_point, characters);
      offset += size;
    }
    apply_canonical_ordering(characters);
    if (composes_) apply_canonical_composition(characters);
    // As in `tokenizers`, alignments are positional: they do not move with a reordered mark.
    size_t offset = 0;
    for (const DecomposedCharacter& character : characters) {
      output.append_aligned_before(unicode::encode_character(character.code_point),
                                   character.consumed_count == 0 ? offset : offset + 1);
      for (int i = 0; i < character.consumed_count; ++i)
        offset += unicode::decode_character(input.bytes, offset).size;
    }
  }

  unsigned get_context(char32_t code_point) const override {
    Buffer<DecomposedCharacter> characters;
    append_decomposition(code_point, characters);
    const bool depends_on_previous =
        characters[0].combining_class != 0 ||
        (composes_ && can_compose_with_previous(characters[0].code_point));
    return depends_on_previous ? kDependsOnPrevious : kNone;
  }

 private:
  void append_decomposition(char32_t code_point, Buffer<DecomposedCharacter>& characters) const {
    // U+FDFA has the longest decomposition, of 18 code points.
    std::array<int32_t, 18> decomposition = {static_cast<int32_t>(code_point)};
    ptrdiff_t decomposition_length = 1;
    if (unicode::has_property(code_point, unicode::kNormalizable)) {
      const auto options = static_cast<utf8proc_option_t>(
          UTF8PROC_DECOMPOSE | (uses_compatibility_ ? UTF8PROC_COMPAT : 0));
      decomposition_length = utf8proc_decompose_char(decomposition[0], decomposition.data(),
                                                     decomposition.size(), options, nullptr);
    }
    for (ptrdiff_t i = 0; i < decomposition_length; ++i) {
      const auto component = static_cast<char32_t>(decomposition[i]);
      characters.push_back({component, get_combining_class(component), i == 0 ? 1 : 0});
    }
  }

  bool uses_compatibility_;
  bool composes_;
};

}  // namespace

std::shared_ptr<const Normalizer> make_unicode_form(UnicodeForm form) {
  return std::make_shared<UnicodeFormNormalizer>(form);
}

}  // namespace gnomon::tokenizer
