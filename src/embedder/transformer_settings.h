#pragma once

#include <optional>

#include "embedder/per_text_kind.h"
#include "gnomon/tokenizer.h"
#include "hub/model_files.h"

namespace gnomon::embedder {

enum class TransformerTask { kFeatureExtraction, kSequenceClassification, kTextGeneration };

/// The arguments of sentence-transformers' Transformer module, from sentence_bert_config.json.
class TransformerSettings {
 public:
  /// The defaults, for a model without modules.json.
  TransformerSettings() = default;
  /// Throws for any key that is neither reproduced nor known to be harmless.
  TransformerSettings(const ModelFiles& files, TransformerTask task);

  /// The keyword arguments that override tokenizer_config.json. May be null.
  Json get_tokenizer_overrides() const;
  /// Returns `config`, which is config.json, with `config_kwargs` applied.
  JsonDocument apply_config_overrides(const JsonDocument& config) const;
  /// Returns a member of `config_kwargs` that changes the network, if there is one.
  std::optional<Json> find_architecture_override() const;
  /// An argument of the tokenizer's call, from `processing_kwargs`. May be null.
  Json get_call_argument(std::string_view key) const;

  /// Null if the settings, tokenizer_config.json and config.json give no limit.
  std::optional<size_t> get_max_length(TextKind kind, Json tokenizer_config,
                                       Json model_config) const;
  Truncation get_truncation() const;
  bool uses_chat_template() const {
    return static_cast<bool>(document_["modality_config"]["message"]);
  }
  bool lowercases() const { return document_["do_lower_case"].boolean_or(false); }

 private:
  Json get_config_overrides() const;
  Json get_keyword_arguments(std::string_view name, std::string_view legacy_name) const;
  /// Returns the object of `processing_kwargs` that decides `key`.
  Json find_call_arguments(std::string_view key) const;
  void check_keys() const;
  void check_task(TransformerTask task) const;

  JsonDocument document_;
};

}  // namespace gnomon::embedder
