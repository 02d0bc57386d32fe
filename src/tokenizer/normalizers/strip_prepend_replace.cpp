// The Strip, Prepend and Replace normalizers.

#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

class StripNormalizer final : public Normalizer {
 public:
  StripNormalizer(bool left, bool right) : left_(left), right_(right) {}

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    const size_t begin = left_ ? unicode::count_leading_whitespace_bytes(input.bytes) : 0;
    output.append_source(
        begin,
        input.size() -
            (right_ ? unicode::count_trailing_whitespace_bytes(input.bytes.substr(begin)) : 0));
  }
  bool supports_windowing() const override { return !left_; }

 private:
  bool left_;
  bool right_;
};

class PrependNormalizer final : public Normalizer {
 public:
  explicit PrependNormalizer(PrependOptions options) : options_(std::move(options)) {}

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    const bool is_input_start =
        input.alignments != nullptr ? input.alignments->begin == 0 : input.is_input_start;
    const auto is_input_prefix = [&](const std::string& prefix) {
      return input.bytes.starts_with(prefix);
    };
    if ((is_input_start || !options_.is_input_start_only) &&
        std::ranges::none_of(options_.skip_prefixes, is_input_prefix)) {
      output.append_aligned(options_.prefix, 0);
    }
    output.append_source(0, input.size());
  }
  bool supports_windowing() const override {
    return std::ranges::count(options_.skip_prefixes, " ") > 0;
  }

 private:
  PrependOptions options_;
};

class ReplaceNormalizer final : public Normalizer {
 public:
  ReplaceNormalizer(std::shared_ptr<const Pattern> pattern, std::string_view content)
      : pattern_(std::move(pattern)), content_(content) {}

  void apply(const NormalizedString& input, NormalizedStringBuilder& output) const override {
    thread_local Buffer<Span> matches;
    matches.clear();
    pattern_->find_all(input.bytes, matches);
    size_t copied_end = 0;
    for (const auto [begin, end] : matches) {
      output.append_source(copied_end, begin);
      output.append_aligned_before(content_, end);
      copied_end = end;
    }
    output.append_source(copied_end, input.size());
  }
  bool supports_windowing() const override { return pattern_->supports_windowing(); }

 private:
  std::shared_ptr<const Pattern> pattern_;
  std::string content_;
};

}  // namespace

std::shared_ptr<const Normalizer> make_strip(bool left, bool right) {
  return std::make_shared<StripNormalizer>(left, right);
}

std::shared_ptr<const Normalizer> make_prepend(PrependOptions options) {
  return std::make_shared<PrependNormalizer>(std::move(options));
}

std::shared_ptr<const Normalizer> make_replace(std::shared_ptr<const Pattern> pattern,
                                               std::string_view content) {
  return std::make_shared<ReplaceNormalizer>(std::move(pattern), content);
}

}  // namespace gnomon::tokenizer
