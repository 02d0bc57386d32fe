#include "embedder/model_tokenizer.h"

#include "core/errors.h"
#include "core/parallel.h"
#include "embedder/load_tokenizer.h"
#include "embedder/model_source.h"
#include "tokenizer/fingerprint.h"

namespace gnomon::embedder {

ModelTokenizer::ModelTokenizer(const std::string& model, const ModelOptions& options) {
  const PipelineConfig config(resolve_model_source(model, options, Task::kEmbed).files,
                              Task::kEmbed, options.on_download);
  tokenizer_ = load_tokenizer(config, options, resolve_thread_count(options.threads)).tokenizer;
  if (!tokenizer_) throw_error<InvalidArgument>("model {} has no tokenizer", model);
  prompts_ = config.prompts;
  if (options.query_prefix) prompts_[TextKind::kQuery] = *options.query_prefix;
  if (options.document_prefix) prompts_[TextKind::kDocument] = *options.document_prefix;
  adds_special_tokens_ = config.adds_special_tokens;
}

size_t ModelTokenizer::count_tokens(std::string_view text, TextKind kind, size_t max_count) const {
  return tokenizer_->count_tokens(prompts_[kind] + std::string(text),
                                  {adds_special_tokens_, max_count});
}

std::string ModelTokenizer::compute_fingerprint() const {
  return tokenizer::compute_fingerprint(*tokenizer_);
}

}  // namespace gnomon::embedder
