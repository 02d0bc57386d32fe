#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/added_vocabulary.h"
#include "tokenizer/decoders/decoder.h"
#include "tokenizer/models/model.h"
#include "tokenizer/normalizers/normalizer.h"
#include "tokenizer/post_processors/template_processing.h"
#include "tokenizer/post_processors/trim_offsets.h"
#include "tokenizer/pre_tokenizers/pre_tokenizer.h"
#include "tokenizer/vocabulary.h"
#include "tokenizer/word_cache.h"

namespace gnomon::tokenizer {

/// One pre-tokenization step. Exactly one of `normalizer` and `pre_tokenizer` is set.
struct PreTokenizerStep {
  std::shared_ptr<const Normalizer> normalizer = {};
  std::shared_ptr<const PreTokenizer> pre_tokenizer = {};
  /// Whether the step runs after the word cache, on misses only. For steps that rarely split a
  /// word.
  bool runs_on_cache_miss = false;
};

/// The components of a tokenizer, as produced by a loader.
struct Components {
  std::shared_ptr<Vocabulary> vocabulary;
  /// In file order.
  std::vector<AddedToken> added_tokens;
  Normalizers normalizers;
  std::vector<PreTokenizerStep> pre_tokenizer_steps;
  std::shared_ptr<const Model> model;
  TemplateProcessing post_processor;
  std::vector<OffsetTrimmer> offset_trimmers;
  DecoderSteps decoder = decoders::make_space_join();
  std::string pad_token;
  /// The first id to assign to added tokens. Defaults to `vocabulary->size()`.
  std::optional<size_t> first_free_id;
  /// Whether invalid UTF-8 reaches the model unchanged instead of as U+FFFD.
  bool accepts_invalid_utf8 = false;
  /// Whether a step needs alignments even when the caller does not request offsets.
  bool requires_alignments = false;
};

/// added tokens -> normalizers -> normalized added tokens -> pre-tokenizers -> word cache -> model
class Pipeline {
 public:
  explicit Pipeline(Components components);

  /// Appends the tokens of `text`, without post-processing. May stop early after appending at least
  /// `required_token_count` tokens.
  void encode(std::string_view text, const TokenSink& output,
              size_t required_token_count = SIZE_MAX) const;

  /// Inserts the single-token words into the word cache, before rarer words can occupy their
  /// entries.
  void prefill_word_cache(size_t thread_count) const;

  /// Constructs the decoder on first use; an embedder never needs it.
  const Decoder& get_decoder() const;
  TokenId get_pad_id() const;
  const TemplateProcessing& post_processor() const { return components_.post_processor; }
  size_t id_count() const;
  std::optional<TokenId> token_to_id(std::string_view token) const;
  std::optional<std::string> id_to_token(TokenId id) const;

 private:
  class WindowEncoder;

  Components components_;
  AddedVocabulary added_vocabulary_;
  /// The step whose output words are the cache keys, or the step count if there is none.
  size_t cached_step_index_;
  size_t first_split_step_index_ = 0;
  bool supports_windowing_;
  WordCache word_cache_;
  mutable std::once_flag decoder_once_;
  mutable std::optional<Decoder> decoder_;
};

}  // namespace gnomon::tokenizer
