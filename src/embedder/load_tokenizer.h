#pragma once

#include <optional>

#include "embedder/pipeline_config.h"
#include "gnomon/embedder.h"

namespace gnomon::embedder {

struct LoadedTokenizer {
  /// Null if the model has no tokenizer file and `options.tokenizer` is unset.
  std::optional<Tokenizer> tokenizer;
  Side truncation_side = Side::kRight;
};

/// Loads the tokenizer that the reference uses for this model, unless `options.tokenizer` is set.
LoadedTokenizer load_tokenizer(const PipelineConfig& config, const ModelOptions& options,
                               size_t thread_count);

}  // namespace gnomon::embedder
