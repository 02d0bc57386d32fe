#pragma once

#include <memory>
#include <optional>
#include <string>

#include "encoder/model_weights.h"
#include "encoder/output_config.h"
#include "encoder/transformer.h"

/// `config` is a model's config.json.
namespace gnomon::encoder {

/// The loader of one `model_type`.
class Architecture {
 public:
  virtual ~Architecture() = default;

  /// Throws FormatError for a setting that the forward pass does not reproduce.
  virtual void check_config(Json config) const = 0;
  /// The prefix of the encoder's tensors in a checkpoint with a task head, such as "bert.".
  virtual std::string_view get_tensor_prefix() const = 0;
  /// Whether the loader reproduces the code that the published models' `auto_map` names.
  virtual bool accepts_auto_map() const { return false; }
  /// The position id of a sequence's first token.
  virtual size_t get_first_position(Json /*config*/) const { return 0; }
  /// Whether padding before a sequence changes its output in the reference.
  virtual bool depends_on_left_padding(bool has_classifier) const { return has_classifier; }

  /// Sets every field but `storage` and `snapshots`.
  virtual Transformer load_transformer(ModelWeights& weights, Json config) const = 0;
  /// Returns the pooling and the layers that compute a sequence classifier's logits.
  virtual OutputConfig load_classifier(ModelWeights& weights, Json config) const = 0;
};

/// Returns null if the native engine lacks the config's `model_type`.
const Architecture* find_architecture(Json config);
/// Throws FormatError instead.
const Architecture& get_architecture(Json config);
/// Returns nullopt if the native engine reproduces the model.
std::optional<std::string> get_unsupported_reason(Json config);

/// Returns the head of a causal language model whose score is the logit of `true_id` minus that of
/// `false_id`, at the last token.
OutputConfig load_logit_score(ModelWeights& weights, const Transformer& model, Json config,
                              size_t true_id, std::optional<size_t> false_id);

const Architecture& get_bert_architecture();
const Architecture& get_distilbert_architecture();
const Architecture& get_embedding_gemma2_architecture();
const Architecture& get_gemma3_architecture();
const Architecture& get_gte_architecture();
const Architecture& get_modernbert_architecture();
const Architecture& get_mpnet_architecture();
const Architecture& get_nomic_bert_architecture();
const Architecture& get_qwen3_architecture();
const Architecture& get_roberta_architecture();

}  // namespace gnomon::encoder
