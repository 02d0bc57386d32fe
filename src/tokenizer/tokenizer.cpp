#include "gnomon/tokenizer.h"

#include "core/enum_names.h"
#include "core/parallel.h"
#include "tokenizer/batch.h"
#include "tokenizer/loaders/loaders.h"

namespace gnomon {

using tokenizer::EncodedSequences;
using tokenizer::SequenceEncoder;
using OutputFields = SequenceEncoder::OutputFields;

namespace {

/// Returns the ids of `text`, in a buffer that is valid until the thread's next call.
std::span<const TokenId> encode_to_thread_buffer(const tokenizer::Pipeline& pipeline,
                                                 std::string_view text,
                                                 const EncodeOptions& options) {
  thread_local EncodedSequences output;
  output.ids.release_if_large();
  output.ids.clear();
  SequenceEncoder(pipeline, options, false, OutputFields::kIds).encode(text, "", 0, output);
  return output.ids;
}

std::shared_ptr<const tokenizer::Pipeline> make_prefilled_pipeline(tokenizer::Components components,
                                                                   size_t thread_count) {
  auto pipeline = std::make_shared<tokenizer::Pipeline>(std::move(components));
  pipeline->prefill_word_cache(resolve_thread_count(thread_count));
  return pipeline;
}

}  // namespace

Truncation parse_truncation(std::string_view name) {
  constexpr EnumNames<Truncation, 4> kNames = {{{"longest_first", Truncation::kLongestFirst},
                                                {"only_first", Truncation::kOnlyFirst},
                                                {"only_second", Truncation::kOnlySecond},
                                                {"off", Truncation::kOff}}};
  return parse_enum(kNames, "truncation", name);
}

Side parse_side(std::string_view name) {
  return parse_enum(EnumNames<Side, 2>{{{"right", Side::kRight}, {"left", Side::kLeft}}}, "side",
                    name);
}

Tokenizer::Tokenizer(const std::string& source, const TokenizerOptions& options)
    : Tokenizer(
          make_prefilled_pipeline(tokenizer::load_components(source, options), options.threads),
          options.threads) {}

Tokenizer::Tokenizer(const BpeDefinition& definition, const TokenizerOptions& options)
    : Tokenizer(make_prefilled_pipeline(tokenizer::build_bpe(definition, options), options.threads),
                options.threads) {}

Tokenizer::Tokenizer(std::shared_ptr<const tokenizer::Pipeline> pipeline, size_t threads)
    : pipeline_(std::move(pipeline)), threads_(resolve_thread_count(threads)) {}

std::vector<TokenId> Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  const auto ids = encode_to_thread_buffer(*pipeline_, text, options);
  return {ids.begin(), ids.end()};
}

size_t Tokenizer::count_tokens(std::string_view text, const EncodeOptions& options) const {
  return encode_to_thread_buffer(*pipeline_, text, options).size();
}

Encoding Tokenizer::encode_with_offsets(std::string_view text, std::optional<std::string_view> pair,
                                        const EncodeOptions& options) const {
  EncodedSequences output;
  SequenceEncoder(*pipeline_, options, pair.has_value(), OutputFields::kAll)
      .encode(text, pair.value_or(""), 0, output);
  return {{output.ids.begin(), output.ids.end()},
          {output.type_ids.begin(), output.type_ids.end()},
          {output.offsets.begin(), output.offsets.end()}};
}

TokenBatch Tokenizer::encode_batch(const TextList& texts, const EncodeOptions& options) const {
  return tokenizer::encode_batch({*pipeline_, options, false, OutputFields::kTypeIds}, texts, {},
                                 threads_);
}

TokenBatch Tokenizer::encode_pairs(const TextList& texts, const TextList& pairs,
                                   const EncodeOptions& options) const {
  if (texts.size() != pairs.size()) {
    throw_error<InvalidArgument>("pairs.size() = {}; expected texts.size() = {}", pairs.size(),
                                 texts.size());
  }
  return tokenizer::encode_batch({*pipeline_, options, true, OutputFields::kTypeIds}, texts, pairs,
                                 threads_);
}

std::string Tokenizer::decode(const ListArgument<TokenId>& ids,
                              const DecodeOptions& options) const {
  return pipeline_->get_decoder().decode(ids, options.skip_special_tokens, true);
}

std::string Tokenizer::decode_bytes(const ListArgument<TokenId>& ids,
                                    const DecodeOptions& options) const {
  return pipeline_->get_decoder().decode(ids, options.skip_special_tokens, false);
}

size_t Tokenizer::vocabulary_size() const { return pipeline_->id_count(); }

std::optional<TokenId> Tokenizer::token_to_id(std::string_view token) const {
  return pipeline_->token_to_id(token);
}

std::optional<std::string> Tokenizer::id_to_token(TokenId id) const {
  return pipeline_->id_to_token(id);
}

}  // namespace gnomon
