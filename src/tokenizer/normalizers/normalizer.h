#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tokenizer/normalized_string.h"
#include "tokenizer/pattern.h"

namespace gnomon::tokenizer {

/// Transforms text. Alignments match those of `tokenizers` exactly, including its irregularities,
/// since offsets are derived from them.
class Normalizer {
 public:
  virtual ~Normalizer() = default;

  /// `input` is not empty, and the caller has called `output.reset(input)`.
  virtual void apply(const NormalizedString& input, NormalizedStringBuilder& output) const = 0;

  /// Whether "one two" gives the same output as "one" followed by " two", so that long texts can be
  /// processed in windows.
  virtual bool supports_windowing() const = 0;
};

/// A normalizer whose context is limited to one character and its combining marks.
class LocalNormalizer : public Normalizer {
 public:
  enum Context {
    kNone = 0,
    kDependsOnPrevious = 1,  ///< May interact with the previous character.
    kDependsOnNext = 2,      ///< May interact with the next character.
  };

  virtual unsigned get_context(char32_t /*code_point*/) const { return kNone; }
  bool supports_windowing() const override { return true; }
};

using Normalizers = std::vector<std::shared_ptr<const Normalizer>>;

/// Applies `normalizers` in order. The result points into `scratch`, or is `text` itself.
inline NormalizedString apply_normalizers(const Normalizers& normalizers, NormalizedString text,
                                          NormalizedStringBuilder (&scratch)[2]) {
  for (size_t i = 0; i < normalizers.size() && !text.bytes.empty(); ++i) {
    NormalizedStringBuilder& output = scratch[i % 2];
    output.reset(text);
    normalizers[i]->apply(text, output);
    text = output.view();
  }
  return text;
}

/// Fuses each run of LocalNormalizers into one normalizer that memoizes its output per character.
Normalizers memoize_local_normalizers(const Normalizers& normalizers);

enum class UnicodeForm { kNfd, kNfkd, kNfc, kNfkc };
std::shared_ptr<const Normalizer> make_unicode_form(UnicodeForm form);
std::shared_ptr<const Normalizer> make_lowercase();

std::shared_ptr<const Normalizer> make_strip_accents();
std::shared_ptr<const Normalizer> make_nmt();
/// Maps each byte to its character in the byte-level alphabet.
std::shared_ptr<const Normalizer> make_byte_level_normalizer();
std::shared_ptr<const Normalizer> make_precompiled(std::string_view charsmap);
std::shared_ptr<const Normalizer> make_strip(bool left, bool right);
std::shared_ptr<const Normalizer> make_replace(std::shared_ptr<const Pattern> pattern,
                                               std::string_view content);

struct PrependOptions {
  std::string prefix;
  /// A text that starts with one of these is left unchanged.
  std::vector<std::string> skip_prefixes = {};
  /// Whether to prepend only at offset 0 of the original input.
  bool is_input_start_only = false;
};
std::shared_ptr<const Normalizer> make_prepend(PrependOptions options);

/// The normalization settings of a SentencePiece model.
struct NormalizerSpec {
  enum class DummyWhitespace { kNone, kPrefix, kSuffix };

  std::string_view charsmap;
  std::vector<std::string_view> user_defined_symbols;
  DummyWhitespace dummy_whitespace = DummyWhitespace::kPrefix;
  bool remove_extra_whitespaces = true;
  bool escape_whitespaces = true;
};
std::shared_ptr<const Normalizer> make_sentencepiece_normalizer(const NormalizerSpec& options);

struct BertNormalizerOptions {
  bool clean_text = true;
  bool handle_chinese_chars = true;
  bool strip_accents = true;
  bool lowercase = true;
};
Normalizers make_bert_normalizers(const BertNormalizerOptions& options);

}  // namespace gnomon::tokenizer
