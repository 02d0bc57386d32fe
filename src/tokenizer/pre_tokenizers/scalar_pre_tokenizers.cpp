// The pre-tokenizers that have no SIMD scanner.

#include "tokenizer/pre_tokenizers/pre_tokenizer.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

class SplitPreTokenizer final : public PreTokenizer {
 public:
  SplitPreTokenizer(std::shared_ptr<const Pattern> pattern, SplitDelimiterBehavior behavior,
                    bool invert)
      : pattern_(std::move(pattern)), behavior_(behavior), invert_(invert) {}

  void split(std::string_view text, Buffer<Span>& words) const override {
    thread_local Buffer<Span> matches;
    matches.clear();
    pattern_->find_all(text, matches);
    Span word = {0, 0};
    bool follows_delimiter = false;
    const auto add_segment = [&](Span segment, bool is_delimiter) {
      if (!extends_word(follows_delimiter, is_delimiter)) {
        if (word.begin < word.end) words.push_back(word);
        word.begin = is_delimiter && behavior_ == SplitDelimiterBehavior::kRemoved ? segment.end
                                                                                   : segment.begin;
      }
      word.end = segment.end;
      follows_delimiter = is_delimiter;
    };
    for (const Span match : matches) {
      if (word.end < match.begin) add_segment({word.end, match.begin}, invert_);
      add_segment(match, !invert_);
    }
    if (word.end < text.size())
      add_segment({word.end, static_cast<uint32_t>(text.size())}, invert_);
    if (word.begin < word.end) words.push_back(word);
  }

  bool supports_windowing() const override { return false; }

 private:
  bool extends_word(bool follows_delimiter, bool is_delimiter) const {
    using enum SplitDelimiterBehavior;
    return (behavior_ == kContiguous && follows_delimiter == is_delimiter) ||
           (behavior_ == kMergedWithPrevious && is_delimiter && !follows_delimiter) ||
           (behavior_ == kMergedWithNext && !is_delimiter && follows_delimiter);
  }

  std::shared_ptr<const Pattern> pattern_;
  SplitDelimiterBehavior behavior_;
  bool invert_;
};

/// Emits each maximal run of characters of one class as a word.
template <class Classifier>
class CharacterRunPreTokenizer final : public PreTokenizer {
 public:
  static constexpr int kRemovedClass = -1;

  /// `classify(code_point, character_index, previous_class)` returns a character's class.
  CharacterRunPreTokenizer(Classifier classify, bool supports_windowing)
      : classify_(classify), supports_windowing_(supports_windowing) {}

  void split(std::string_view text, Buffer<Span>& words) const override {
    int previous_class = kRemovedClass;
    for (uint32_t offset = 0, character_index = 0; offset < text.size(); ++character_index) {
      const auto [code_point, size] = unicode::decode_character(text, offset);
      const int character_class = classify_(code_point, character_index, previous_class);
      if (character_class != kRemovedClass && character_class != previous_class)
        words.push_back({offset, offset});
      offset += size;
      if (character_class != kRemovedClass) words.back().end = offset;
      previous_class = character_class;
    }
  }

  bool supports_windowing() const override { return supports_windowing_; }

 private:
  Classifier classify_;
  bool supports_windowing_;
};

template <class Classifier>
std::shared_ptr<const PreTokenizer> make_character_run_pre_tokenizer(Classifier classify,
                                                                     bool supports_windowing) {
  return std::make_shared<CharacterRunPreTokenizer<Classifier>>(classify, supports_windowing);
}

}  // namespace

std::shared_ptr<const PreTokenizer> make_split_pre_tokenizer(std::shared_ptr<const Pattern> pattern,
                                                             SplitDelimiterBehavior behavior,
                                                             bool invert) {
  return std::make_shared<SplitPreTokenizer>(std::move(pattern), behavior, invert);
}

std::shared_ptr<const PreTokenizer> make_whitespace_pre_tokenizer() {
  const auto classify = [](char32_t code_point, size_t /*character_index*/,
                           int /*previous_class*/) {
    return unicode::has_property(code_point, unicode::kWhitespace)
               ? -1
               : int{unicode::has_property(code_point, unicode::kWord)};
  };
  return make_character_run_pre_tokenizer(classify, true);
}

std::shared_ptr<const PreTokenizer> make_unicode_scripts_pre_tokenizer() {
  const auto classify = [](char32_t code_point, size_t /*character_index*/, int previous_class) {
    const int script_id = unicode::get_script_id(code_point);
    return script_id == 0 ? previous_class : script_id;
  };
  return make_character_run_pre_tokenizer(classify, false);
}

std::shared_ptr<const PreTokenizer> make_fixed_length_pre_tokenizer(size_t length) {
  const auto classify = [length](char32_t /*code_point*/, size_t character_index,
                                 int /*previous_class*/) {
    return static_cast<int>(character_index / length % 2);
  };
  return make_character_run_pre_tokenizer(classify, false);
}

}  // namespace gnomon::tokenizer
