// The Precompiled normalizer of `tokenizers`, which differs from SentencePiece: a grapheme of at
// most five bytes is replaced entirely by the rule for its shortest prefix, and any other grapheme
// is normalized per character.

#include <utf8proc.h>

#include "tokenizer/normalizers/charsmap.h"
#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

constexpr size_t kMaxSingleRuleGraphemeBytes = 5;

int32_t to_scalar_value(char32_t code_point) {
  return static_cast<int32_t>(code_point < unicode::kInvalidByteBase ? code_point : 0xFFFD);
}

size_t get_grapheme_size(std::string_view text) {
  int32_t state = 0;
  auto [previous, size] = unicode::decode_character(text, 0);
  while (size < text.size()) {
    const unicode::Character next = unicode::decode_character(text, size);
    if (utf8proc_grapheme_break_stateful(to_scalar_value(previous),
                                         to_scalar_value(next.code_point), &state))
      break;
    previous = next.code_point;
    size += next.size;
  }
  return size;
}

/// Assigns alignments as `tokenizers` does: by position, attributing removed characters to the last
/// character written. Characters removed at offset 0 therefore shift all later alignments.
class PositionalAlignmentWriter {
 public:
  PositionalAlignmentWriter(const NormalizedString& input, NormalizedStringBuilder& output)
      : input_(input), output_(output) {}

  void replace(std::string_view original, std::string_view replacement) {
    size_t remaining_count = unicode::count_characters(original);
    for (size_t offset = 0; offset < replacement.size(); offset += pending_character_.size()) {
      flush();
      pending_character_ =
          replacement.substr(offset, unicode::decode_character(replacement, offset).size);
      consumed_count_ = std::min<size_t>(remaining_count, 1);
      remaining_count -= consumed_count_;
    }
    if (!pending_character_.empty()) consumed_count_ += remaining_count;
  }

  void flush() {
    output_.append_aligned_before(pending_character_,
                                  consumed_count_ > 0 ? input_offset_ + 1 : input_offset_);
    for (; consumed_count_ > 0; --consumed_count_)
      input_offset_ += unicode::decode_character(input_.bytes, input_offset_).size;
  }

 private:
  const NormalizedString& input_;
  NormalizedStringBuilder& output_;
  size_t input_offset_ = 0;
  std::string_view pending_character_;
  size_t consumed_count_ = 0;
};

class PrecompiledNormalizer final : public LocalNormalizer {
 public:
  explicit PrecompiledNormalizer(std::string_view blob) : rules_(blob) {}

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    PositionalAlignmentWriter writer(input, output);
    for (size_t begin = 0; begin < input.size();) {
      const std::string_view grapheme =
          input.bytes.substr(begin, get_grapheme_size(input.bytes.substr(begin)));
      const bool uses_single_rule = grapheme.size() <= kMaxSingleRuleGraphemeBytes &&
                                    rules_.find_shortest_rule(grapheme).size > 0;
      for (size_t offset = 0; offset < grapheme.size();) {
        const std::string_view segment =
            uses_single_rule
                ? grapheme
                : grapheme.substr(offset, unicode::decode_character(grapheme, offset).size);
        const Charsmap::Rule rule = rules_.find_shortest_rule(segment);
        writer.replace(segment, rule.size > 0 ? rule.replacement : segment);
        offset += segment.size();
      }
      begin += grapheme.size();
    }
    writer.flush();
  }

  unsigned get_context(char32_t code_point) const override {
    switch (utf8proc_get_property(to_scalar_value(code_point))->boundclass) {
      case UTF8PROC_BOUNDCLASS_EXTEND:
      case UTF8PROC_BOUNDCLASS_SPACINGMARK:
      case UTF8PROC_BOUNDCLASS_V:
      case UTF8PROC_BOUNDCLASS_T:
        return kDependsOnPrevious;
      case UTF8PROC_BOUNDCLASS_ZWJ:
        return kDependsOnPrevious | kDependsOnNext;
      case UTF8PROC_BOUNDCLASS_CR:
      case UTF8PROC_BOUNDCLASS_L:
      case UTF8PROC_BOUNDCLASS_PREPEND:
      case UTF8PROC_BOUNDCLASS_REGIONAL_INDICATOR:
        return kDependsOnNext;
      default:
        return kNone;
    }
  }

 private:
  Charsmap rules_;
};

}  // namespace

std::shared_ptr<const Normalizer> make_precompiled(std::string_view charsmap) {
  return std::make_shared<PrecompiledNormalizer>(charsmap);
}

}  // namespace gnomon::tokenizer
