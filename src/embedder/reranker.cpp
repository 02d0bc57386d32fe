#include "gnomon/reranker.h"

#include <algorithm>

#include "embedder/inference.h"
#include "encoder/cpu/row_ops.h"

namespace gnomon {
namespace {

using embedder::TextPair;

Matrix compute_logits(const embedder::Model& model, bool truncates, std::span<const TextPair> pairs,
                      const EmbedOptions& options) {
  EncodeOptions encode_options = model.get_encode_options(TextKind::kAny);
  if (!truncates) encode_options.truncation = Truncation::kOff;
  const embedder::PairFormat format{
      options.prefix ? *options.prefix : model.config.prompts[TextKind::kAny],
      model.config.pair_template, model.loaded.trailing_padding_id};
  return run_inference(
      model, embedder::PairInput(pairs, format, model.require_tokenizer(), encode_options),
      options);
}

std::vector<float> convert_to_scores(const embedder::Model& model, const Matrix& logits) {
  AlignedArray<float> scores(encoder::get_padded_size(logits.rows()));
  std::ranges::copy(logits.values(), scores.data());
  encoder::cpu::apply_activation(model.config.score_activation, scores.data(), nullptr,
                                 scores.size());
  return {scores.data(), scores.data() + logits.rows()};
}

std::vector<TextPair> make_pairs(std::string_view query, std::span<const std::string_view> texts) {
  std::vector<TextPair> pairs;
  for (const std::string_view text : texts) pairs.emplace_back(query, text);
  return pairs;
}

}  // namespace

Reranker::Reranker(const std::string& model, const ModelOptions& options) {
  if (options.pooling || options.normalize || options.dimensions)
    throw_error<InvalidArgument>("pooling, normalize and dimensions do not apply to a reranker");
  if (options.query_prefix || options.document_prefix)
    throw_error<InvalidArgument>("query_prefix and document_prefix do not apply to a reranker");
  model_ = std::make_shared<embedder::Model>(
      resolve_model_source(model, options, embedder::Task::kRerank), options,
      embedder::Task::kRerank);
  if (model_->get_dimension() != 1) {
    throw_error<FormatError>("model {} outputs {} values for each pair; a reranker must output 1",
                             model, model_->get_dimension());
  }
}

std::vector<float> Reranker::score(std::string_view query, const TextList& texts,
                                   const EmbedOptions& options) const {
  return score_pairs(make_pairs(query, texts), options);
}

std::vector<float> Reranker::score_pairs(const ListArgument<TextPair>& pairs,
                                         const EmbedOptions& options) const {
  return convert_to_scores(*model_, compute_logits(*model_, truncates_, pairs, options));
}

std::vector<Ranked> Reranker::rank(std::string_view query, const TextList& texts,
                                   const EmbedOptions& options) const {
  const Matrix logits = compute_logits(*model_, truncates_, make_pairs(query, texts), options);
  const std::vector<float> scores = convert_to_scores(*model_, logits);
  std::vector<Ranked> ranked(texts.size());
  for (size_t i = 0; i < ranked.size(); ++i) ranked[i] = {i, scores[i], logits.values()[i]};
  std::ranges::stable_sort(ranked, std::greater(), &Ranked::logit);
  return ranked;
}

Reranker Reranker::without_truncation() const {
  Reranker copy = *this;
  copy.truncates_ = false;
  return copy;
}

size_t Reranker::max_length() const { return model_->max_lengths[TextKind::kAny]; }
const Runtime& Reranker::runtime() const { return model_->loaded.runtime; }
const Tokenizer* Reranker::tokenizer() const {
  const std::optional<Tokenizer>& tokenizer = model_->tokenization.tokenizer;
  return tokenizer ? &*tokenizer : nullptr;
}

}  // namespace gnomon
