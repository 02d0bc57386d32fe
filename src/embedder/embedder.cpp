#include "gnomon/embedder.h"

#include "core/bytes.h"
#include "embedder/inference.h"
#include "tokenizer/fingerprint.h"

namespace gnomon {

using embedder::Model;
using embedder::Task;
using embedder::TextInput;

namespace {

TextInput make_text_input(const Model& model, std::span<const std::string_view> texts,
                          TextKind kind, const EmbedOptions& options) {
  return {texts, options.prefix ? *options.prefix : model.config.prompts[kind],
          model.require_tokenizer(), model.get_encode_options(kind)};
}

}  // namespace

Embedder::Embedder(const std::string& model, const ModelOptions& options)
    : model_(std::make_shared<Model>(resolve_model_source(model, options, Task::kEmbed), options,
                                     Task::kEmbed)) {}

Matrix Embedder::embed(const TextList& texts, const EmbedOptions& options) const {
  return run_inference(*model_, make_text_input(*model_, texts, TextKind::kAny, options), options);
}

Matrix Embedder::embed_query(const TextList& texts, const EmbedOptions& options) const {
  return run_inference(*model_, make_text_input(*model_, texts, TextKind::kQuery, options),
                       options);
}

Matrix Embedder::embed_document(const TextList& texts, const EmbedOptions& options) const {
  return run_inference(*model_, make_text_input(*model_, texts, TextKind::kDocument, options),
                       options);
}

TokenEmbeddings Embedder::embed_tokens(const TextList& texts, TextKind kind,
                                       const EmbedOptions& options) const {
  return run_token_inference(*model_, make_text_input(*model_, texts, kind, options), options);
}

DeviceMatrix Embedder::embed_on_device(const TextList& texts, TextKind kind,
                                       const EmbedOptions& options) const {
  return run_inference_on_device(*model_, make_text_input(*model_, texts, kind, options), options);
}

Matrix Embedder::embed(const TextList& texts, const BatchEncoder& encoder,
                       const EmbedOptions& options) const {
  const EncodeOptions encode_options = encoder.encode_options();
  if (encode_options.max_length.value_or(0) > model_->get_max_sequence_length()) {
    throw_error<InvalidArgument>("the encoder's max_length is {}, but the model's limit is {}",
                                 *encode_options.max_length, model_->get_max_sequence_length());
  }
  const std::string prompt = options.prefix.value_or("");
  return run_inference(*model_, TextInput(texts, prompt, encoder.tokenizer(), encode_options),
                       options);
}

Matrix Embedder::embed(const EncodedBatch& batch, const EmbedOptions& options) const {
  return embed(batch.unpadded(), options);
}

Matrix Embedder::embed(const TokenBatch& batch, const EmbedOptions& options) const {
  return embed_tokenized({batch}, options);
}

TokenizedTexts Embedder::tokenize(std::span<const std::string_view> texts, TextKind kind,
                                  const std::optional<std::string>& prefix, bool truncate) const {
  EncodeOptions encode_options = model_->get_encode_options(kind);
  if (!truncate) encode_options.truncation = Truncation::kOff;
  const TextInput input(texts, prefix ? *prefix : model_->config.prompts[kind],
                        model_->require_tokenizer(), encode_options);
  return {input.tokenize({0, texts.size()}, model_->thread_count),
          model_->config.pools_prompt ? 0 : input.count_prompt_tokens()};
}

Matrix Embedder::embed_tokenized(const TokenizedTexts& texts, const EmbedOptions& options) const {
  if (options.prefix)
    throw_error<InvalidArgument>("prefix is {:?}, but token ids take no prefix", *options.prefix);
  return run_inference(*model_, embedder::TokenInput(texts.batch, texts.unpooled_token_count),
                       options);
}

std::vector<float> Embedder::embed_ids(const ListArgument<TokenId>& ids) const {
  const size_t offsets[] = {0, ids.size()};
  const Matrix vector = embed(TokenBatch{ids, {}, offsets, {}});
  return {vector.values().begin(), vector.values().end()};
}

Embedder Embedder::without_normalization() const {
  const auto model = std::make_shared<Model>(*model_);
  model->postprocessor.disable_normalization();
  Embedder copy = *this;
  copy.model_ = model;
  return copy;
}

const std::string& Embedder::get_prompt(TextKind kind) const {
  return model_->config.prompts[kind];
}

const std::map<std::string, std::string>& Embedder::get_saved_prompts() const {
  return model_->config.saved_prompts;
}

std::string Embedder::get_pooling_name() const {
  std::string name;
  for (const PoolingMode mode : model_->postprocessor.config.pooling_modes)
    name.append(name.empty() ? "" : "+").append(get_enum_name(encoder::kPoolingNames, mode));
  return name;
}

std::string Embedder::fingerprint() const {
  const embedder::PipelineConfig& config = model_->config;
  std::string hash = config.transformer.hash_weights();
  if (model_->loaded.adapter_settings.empty()) return hash;
  if (config.base_model) hash += config.base_model->hash_weights();
  return fmt::format("{:016x}", hash_bytes(hash + model_->loaded.adapter_settings));
}

std::string Embedder::tokenizer_fingerprint() const {
  return tokenizer() != nullptr ? tokenizer::compute_fingerprint(*tokenizer()) : "";
}

std::string Embedder::commit() const { return model_->config.transformer.commit(); }

size_t Embedder::count_tokens(std::string_view text, TextKind kind, size_t max_count,
                              const std::optional<std::string>& prefix) const {
  return model_->require_tokenizer().count_tokens(
      prefix.value_or(model_->config.prompts[kind]) + std::string(text),
      {model_->config.adds_special_tokens, max_count});
}

size_t Embedder::dimension() const { return model_->get_dimension(); }
size_t Embedder::max_length() const { return model_->max_lengths[TextKind::kDocument]; }
const Runtime& Embedder::runtime() const { return model_->loaded.runtime; }
const Tokenizer* Embedder::tokenizer() const {
  const std::optional<Tokenizer>& tokenizer = model_->tokenization.tokenizer;
  return tokenizer ? &*tokenizer : nullptr;
}
const std::string& Embedder::similarity() const { return model_->config.similarity; }

}  // namespace gnomon
