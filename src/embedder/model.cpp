#include "embedder/model.h"

#include <algorithm>

#include "core/parallel.h"

namespace gnomon::embedder {

Model::Model(const ModelSource& source, const ModelOptions& options, Task task)
    : config(source.files, task, options.on_download),
      thread_count(resolve_thread_count(options.threads)),
      tokenization(load_tokenizer(config, options, thread_count)),
      loaded(load_encoder(source, {config, options, tokenization.tokenizer, thread_count})),
      postprocessor(config, loaded, options),
      truncation_(options.truncate ? config.settings.get_truncation() : Truncation::kOff) {
  // The caller's max_length enables truncation even if the model's settings disable it.
  if (options.truncate && options.max_length && truncation_ == Truncation::kOff)
    truncation_ = Truncation::kLongestFirst;
  if (options.query_prefix) config.prompts[TextKind::kQuery] = *options.query_prefix;
  if (options.document_prefix) config.prompts[TextKind::kDocument] = *options.document_prefix;
  loaded.runtime.threads = thread_count;
  resolve_max_lengths(options.max_length, task);
}

void Model::resolve_max_lengths(std::optional<size_t> requested_length, Task task) {
  size_t min_length = 1;
  if (tokenization.tokenizer && config.adds_special_tokens) {
    const auto pair = task == Task::kRerank ? std::optional("") : std::nullopt;
    min_length += tokenization.tokenizer->encode_with_offsets("", pair).ids.size();
  }
  const size_t limit = get_max_sequence_length();
  for (const TextKind kind : kTextKinds) {
    const auto saved_length = config.is_static ? loaded.max_length : config.max_lengths[kind];
    const size_t length =
        requested_length.value_or(std::min(saved_length.value_or(kNoLimit), limit));
    if (length < min_length || length > limit) {
      throw_error<InvalidArgument>("max_length is {}, but must be {} for this model", length,
                                   limit == kNoLimit
                                       ? fmt::format("at least {}", min_length)
                                       : fmt::format("from {} to {}", min_length, limit));
    }
    max_lengths[kind] = length;
  }
}

const Tokenizer& Model::require_tokenizer() const {
  if (tokenization.tokenizer) return *tokenization.tokenizer;
  throw_error<InvalidArgument>(
      "model {} has no tokenizer.json or vocab.txt, so it cannot embed texts; add one to its "
      "directory, give a tokenizer, or embed token ids",
      config.transformer.name());
}

EncodeOptions Model::get_encode_options(TextKind kind) const {
  const size_t length = max_lengths[kind];
  return {config.adds_special_tokens, length == kNoLimit ? std::nullopt : std::optional(length),
          truncation_, loaded.truncation_side.value_or(tokenization.truncation_side)};
}

}  // namespace gnomon::embedder
