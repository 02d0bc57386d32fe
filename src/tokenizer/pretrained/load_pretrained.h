#pragma once

#include <optional>

#include "gnomon/tokenizer.h"
#include "hub/model_files.h"
#include "tokenizer/pipeline.h"

namespace gnomon::tokenizer {

/// The JSON values may be null.
struct PretrainedOptions {
  Json tokenizer_config;
  /// The model's config.json.
  Json model_config;
  /// Keyword arguments that take precedence over `tokenizer_config`.
  Json overrides;
  /// Takes precedence over `model_input_names`.
  std::optional<bool> returns_type_ids = {};
  /// Whether to prepend a Lowercase normalizer.
  bool lowercases = false;
};

struct PretrainedTokenizer {
  Components components;
  /// The defaults of `truncation_side` and `padding_side`, from tokenizer.json.
  Side truncation_side = Side::kRight;
  Side padding_side = Side::kRight;
};

/// Loads a model's tokenizer as AutoTokenizer of `transformers` does, which may differ from what
/// tokenizer.json alone describes. Returns null if the model has no tokenizer file.
std::optional<PretrainedTokenizer> load_pretrained(const ModelFiles& files,
                                                   const PretrainedOptions& options);

/// Reads `direction` from the `truncation` or `padding` object of tokenizer.json.
Side read_direction(Json parameters);

}  // namespace gnomon::tokenizer
