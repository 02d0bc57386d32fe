#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "embedder/output_layers.h"
#include "embedder/pair_template.h"
#include "embedder/transformer_settings.h"
#include "encoder/pooling.h"
#include "hub/model_files.h"

namespace gnomon::embedder {

enum class Task { kEmbed, kRerank };

/// The steps before and after the transformer, from a sentence-transformers directory of any
/// version.
struct PipelineConfig {
  /// A module that follows pooling.
  struct Module {
    enum class Kind { kDense, kLayerNorm, kNormalize };
    Kind kind;
    ModelFiles files;
    /// Set if the module changes the size.
    std::optional<size_t> output_size;
    /// The features that it reads and writes.
    std::string input_name;
    std::string output_name;
  };

  /// The tokens whose logits give a causal language model's score.
  struct LogitScore {
    /// If unset, the tokens are "yes" and "no".
    std::optional<size_t> true_id = {};
    std::optional<size_t> false_id = {};
  };

  /// Downloads only small files, so that an unsupported model is rejected before its weights load.
  PipelineConfig(const ModelFiles& files, Task task, const DownloadProgress& on_download);

  /// Appends `output_modules` to `output`. A graph that pools its output has applied them already,
  /// if `pooled_size` equals their output size.
  void load_output_layers(size_t pooled_size, bool is_pooled_by_graph,
                          encoder::OutputConfig& output) const;
  /// The directory of config.json and the base weights.
  const ModelFiles& get_weight_files() const { return base_model ? *base_model : transformer; }

  /// The directory of the tokenizer, and of the weights or the adapter.
  ModelFiles transformer;
  /// Null if there is no adapter_config.json.
  JsonDocument adapter_config;
  /// The adapter's base model, if that is not in `transformer`.
  std::optional<ModelFiles> base_model;
  /// config.json with the overrides of `settings`. Null if there is no such file.
  JsonDocument model_config;
  /// Null if there is no tokenizer_config.json.
  JsonDocument tokenizer_config;
  TransformerSettings settings;
  bool has_modules = false;
  bool is_static = false;
  /// A cross-encoder whose score comes from its transformer's own head, rather than from modules.
  bool has_classifier = false;
  /// Set only together with `has_classifier`.
  std::optional<LogitScore> logit_score;
  /// If set, a reranker renders each pair as one text.
  std::optional<PairTemplate> pair_template;
  bool adds_special_tokens = false;
  PerTextKind<std::optional<size_t>> max_lengths;
  PerTextKind<std::string> prompts;
  std::map<std::string, std::string> saved_prompts;
  encoder::Pooling pooling;
  bool pools_prompt = true;
  /// Excludes a final Normalize module, which sets `has_final_normalize` instead.
  std::vector<Module> output_modules;
  bool has_final_normalize = false;
  std::optional<size_t> truncate_dim;
  std::string similarity;
  encoder::Activation score_activation = encoder::Activation::kSigmoid;
};

/// Returns whether the model was saved for Task::kRerank, or as another sequence classifier.
bool is_saved_as_cross_encoder(const ModelFiles& files, bool ignores_chat_template);

}  // namespace gnomon::embedder
