// SentencePiece's normalizer: the longest matching rule at each offset, followed by whitespace
// handling. A later step escapes spaces as U+2581.

#include <array>

#include "tokenizer/byte_encoding.h"
#include "tokenizer/normalizers/charsmap.h"
#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/trie.h"

namespace gnomon::tokenizer {
namespace {

class SentencePieceNormalizer final : public Normalizer {
 public:
  explicit SentencePieceNormalizer(const NormalizerSpec& spec)
      : rules_(spec.charsmap),
        dummy_whitespace_(spec.dummy_whitespace),
        remove_extra_whitespaces_(spec.remove_extra_whitespaces),
        escape_whitespaces_(spec.escape_whitespaces) {
    std::vector<Trie::Entry> entries;
    entries.reserve(spec.user_defined_symbols.size());
    for (const std::string_view symbol : spec.user_defined_symbols) entries.push_back({symbol, 0});
    user_defined_symbols_ = Trie(entries);
  }

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    using enum NormalizerSpec::DummyWhitespace;
    size_t offset = 0;
    while (remove_extra_whitespaces_ && offset < input.size() &&
           normalize_prefix(input.bytes, offset).replacement == " ")
      offset += normalize_prefix(input.bytes, offset).size;
    if (offset == input.size()) return;
    if (dummy_whitespace_ == kPrefix) output.append_aligned(" ", offset);
    if (rules_.empty() && !remove_extra_whitespaces_) {
      output.append_source(0, input.size());
    } else {
      apply_rules(input, offset, output);
    }
    output.make_alignments_contiguous();
    while (remove_extra_whitespaces_) {
      const std::string_view written = output.view().bytes;
      if (!written.ends_with(' ') && !(escape_whitespaces_ && written.ends_with(kMetaspace))) break;
      output.remove_suffix(written.ends_with(' ') ? 1 : kMetaspace.size());
    }
    if (dummy_whitespace_ == kSuffix) output.append_aligned_before(" ", input.size());
  }

  bool supports_windowing() const override { return false; }

 private:
  Charsmap::Rule normalize_prefix(std::string_view text, size_t offset) const {
    if (const size_t end = user_defined_symbols_.find_longest_match(text, offset).end)
      return {end - offset, text.substr(offset, end - offset)};
    const Charsmap::Rule rule = rules_.find_longest_rule(text.substr(offset));
    if (rule.size > 0) return rule;
    const size_t size = unicode::decode_character(text, offset).size;
    return {size, text.substr(offset, size)};
  }

  void apply_rules(const NormalizedString& input, size_t offset,
                   NormalizedStringBuilder& output) const {
    size_t copied_end = offset;
    for (bool follows_space = remove_extra_whitespaces_; offset < input.size();) {
      auto [size, replacement] = normalize_prefix(input.bytes, offset);
      while (follows_space && replacement.starts_with(' ')) replacement.remove_prefix(1);
      if (replacement.data() != &input.bytes[offset]) {
        output.append_source(copied_end, offset);
        output.append_aligned(replacement, offset);
        copied_end = offset + size;
      }
      if (!replacement.empty())
        follows_space = remove_extra_whitespaces_ && replacement.ends_with(' ');
      offset += size;
    }
    output.append_source(copied_end, offset);
  }

  Charsmap rules_;
  NormalizerSpec::DummyWhitespace dummy_whitespace_;
  bool remove_extra_whitespaces_;
  bool escape_whitespaces_;
  Trie user_defined_symbols_;
};

}  // namespace

std::shared_ptr<const Normalizer> make_sentencepiece_normalizer(const NormalizerSpec& spec) {
  return std::make_shared<SentencePieceNormalizer>(spec);
}

}  // namespace gnomon::tokenizer
