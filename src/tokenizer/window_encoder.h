#pragma once

#include <simdutf.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/pipeline.h"
#include "tokenizer/word_list.h"

namespace gnomon::tokenizer {

/// Per-thread scratch buffers, reused across calls.
struct EncodeWorkspace {
  struct StepBuffers {
    NormalizedStringBuilder builder;
    Buffer<Span> words;
  };

  Buffer<char> input;
  Buffer<Span> alignments;
  NormalizedStringBuilder normalized[2];
  std::vector<StepBuffers> step_buffers;
  WordList subwords;
  Buffer<uint32_t> subword_ends;
};

/// Runs the pipeline stages on one window of the input.
class Pipeline::WindowEncoder {
 public:
  WindowEncoder(const Pipeline& pipeline, EncodeWorkspace& workspace, const TokenSink& output)
      : pipeline_(pipeline),
        components_(pipeline.components_),
        workspace_(workspace),
        output_(output) {
    if (workspace.step_buffers.size() < components_.pre_tokenizer_steps.size())
      workspace.step_buffers.resize(components_.pre_tokenizer_steps.size());
  }

  void encode_normalized(std::string_view text) {
    encode_segment(copy_input(text, 0, text.size()));
  }

  /// `words` are the output of the step at `cached_step_index_`.
  void encode_with_cache(const NormalizedString& text, std::span<const Span> words) {
    pipeline_.word_cache_.encode(
        text.bytes.data(), words, output_.ids,
        [&](std::span<const Span> missed_words, Buffer<TokenId>& ids, Buffer<uint32_t>& word_ends) {
          encode_cache_misses(pipeline_.cached_step_index_ + 1, text, missed_words, ids, word_ends);
        });
  }

  void encode_window(std::string_view input, size_t begin, size_t end) {
    input_ = input;
    split_on_added_tokens(
        pipeline_.added_vocabulary_.raw_matcher, copy_input(input, begin, end),
        [&](const NormalizedString& raw) {
          split_on_added_tokens(
              pipeline_.added_vocabulary_.normalized_matcher,
              apply_normalizers(components_.normalizers, raw, workspace_.normalized),
              [&](const NormalizedString& normalized) { encode_segment(normalized); });
        });
  }

  /// Encodes a window that does not end at a window boundary. Returns how many of all the ids in
  /// the output are independent of the text after `end`.
  size_t encode_prefix(std::string_view input, size_t begin, size_t end) {
    stable_token_count_ = output_.ids.size();
    encode_window(input, begin, end);
    return *stable_token_count_;
  }

 private:
  /// Copies `input[begin, end)` to a padded buffer, since the stages read past the end.
  NormalizedString copy_input(std::string_view input, size_t begin, size_t end) {
    const std::string_view window = input.substr(begin, end - begin);
    Buffer<char>& bytes = workspace_.input;
    bytes.clear();
    const bool tracks_alignments = output_.offsets != nullptr || components_.requires_alignments;
    if (!tracks_alignments &&
        (components_.accepts_invalid_utf8 || simdutf::validate_utf8(window))) {
      bytes.append(window);
      return {{bytes.data(), bytes.size()}, nullptr, begin == 0};
    }
    Buffer<Span>& alignments = workspace_.alignments;
    alignments.clear();
    for (size_t offset = begin; offset < end;) {
      auto [code_point, size] = unicode::decode_character(input, offset);
      std::string_view character = input.substr(offset, size);
      if (code_point >= unicode::kInvalidByteBase && !components_.accepts_invalid_utf8) {
        size = unicode::get_invalid_subpart_size(input.substr(offset));
        character = unicode::kReplacementCharacter;
      }
      bytes.append(character);
      const Span alignment = {static_cast<uint32_t>(offset), static_cast<uint32_t>(offset + size)};
      alignments.set_end(
          std::fill_n(alignments.prepare_append(character.size()), character.size(), alignment));
      offset += size;
    }
    return {
        {bytes.data(), bytes.size()}, tracks_alignments ? alignments.data() : nullptr, begin == 0};
  }

  template <class OnGap>
  void split_on_added_tokens(const AddedTokenMatcher& matcher, const NormalizedString& text,
                             const OnGap& on_gap) {
    matcher.split(
        text.bytes, [&](Span gap) { on_gap(text.slice(gap)); },
        [&](Span span, TokenId id) {
          output_.ids.push_back(id);
          if (output_.offsets != nullptr)
            output_.offsets->push_back(
                trim_offsets(components_.offset_trimmers, input_, text.get_original_span(span),
                             text.slice(span).bytes, output_.offsets->empty()));
        });
  }

  void encode_segment(const NormalizedString& text) {
    run_steps(0, text, [&](const NormalizedString& word) { run_model(word); });
  }

  /// Runs the steps from `step_index` on, and calls `on_word` for each resulting word that does not
  /// go through the word cache.
  void run_steps(size_t step_index, const NormalizedString& text,
                 FunctionRef<void(const NormalizedString&)> on_word) {
    if (text.bytes.empty()) return;
    if (step_index == components_.pre_tokenizer_steps.size()) return on_word(text);
    const PreTokenizerStep& step = components_.pre_tokenizer_steps[step_index];
    auto& [builder, words] = workspace_.step_buffers[step_index];
    if (step.normalizer) {
      builder.reset(text);
      step.normalizer->apply(text, builder);
      return run_steps(step_index + 1, builder.view(), on_word);
    }
    words.clear();
    step.pre_tokenizer->split(text.bytes, words);
    const auto process_words = [&](std::span<const Span> word_subset) {
      if (step_index == pipeline_.cached_step_index_ && text.alignments == nullptr)
        return encode_with_cache(text, word_subset);
      for (const Span word : word_subset) run_steps(step_index + 1, text.slice(word), on_word);
    };
    std::span<const Span> remaining_words = words;
    if (stable_token_count_ && step_index == pipeline_.first_split_step_index_) {
      // The last two words depend on the pre-tokenizer's lookahead, and a word this close to the
      // end may be part of an incomplete added token.
      constexpr size_t kUnstableSuffixBytes = 4096;
      size_t stable_word_count =
          remaining_words.size() - std::min<size_t>(remaining_words.size(), 2);
      while (stable_word_count > 0 &&
             remaining_words[stable_word_count - 1].end + kUnstableSuffixBytes > text.bytes.size())
        --stable_word_count;
      process_words(remaining_words.first(stable_word_count));
      stable_token_count_ = output_.ids.size();
      remaining_words = remaining_words.subspan(stable_word_count);
    }
    process_words(remaining_words);
  }

  /// Runs the steps from `step_index` on over the cache misses `words`, and then passes the results
  /// to the model in one batch.
  void encode_cache_misses(size_t step_index, const NormalizedString& text,
                           std::span<const Span> words, Buffer<TokenId>& ids,
                           Buffer<uint32_t>& word_ends) {
    if (step_index == components_.pre_tokenizer_steps.size())
      return components_.model->encode_words(text.bytes.data(), words, ids, word_ends);
    WordList& subwords = workspace_.subwords;
    Buffer<uint32_t>& subword_ends = workspace_.subword_ends;
    subwords.clear();
    const size_t first_word_index = word_ends.size();
    for (const Span word : words) {
      run_steps(step_index, text.slice(word),
                [&](const NormalizedString& subword) { subwords.add_word(subword.bytes); });
      word_ends.push_back(static_cast<uint32_t>(subwords.words.size()));
    }
    *subword_ends.reset(1) = static_cast<uint32_t>(ids.size());
    components_.model->encode_words(subwords.bytes.data(), subwords.words, ids, subword_ends);
    for (uint32_t& end : std::span(word_ends).subspan(first_word_index)) end = subword_ends[end];
  }

  void run_model(const NormalizedString& word) {
    const size_t initial_token_count = output_.ids.size();
    components_.model->encode(word.bytes, output_);
    if (output_.offsets == nullptr) return;
    for (size_t i = initial_token_count; i < output_.ids.size(); ++i) {
      Span& span = (*output_.offsets)[i];
      span = trim_offsets(components_.offset_trimmers, input_, word.get_original_span(span),
                          (*components_.vocabulary)[output_.ids[i]], i == 0);
    }
  }

  const Pipeline& pipeline_;
  const Components& components_;
  EncodeWorkspace& workspace_;
  const TokenSink& output_;
  std::string_view input_;
  std::optional<size_t> stable_token_count_;
};

}  // namespace gnomon::tokenizer
