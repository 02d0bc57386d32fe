#pragma once

#include <optional>
#include <string>

#include "embedder/load_encoder.h"
#include "embedder/load_tokenizer.h"
#include "embedder/postprocessor.h"

namespace gnomon::embedder {

/// The immutable state behind an Embedder or a Reranker. inference.h runs it.
class Model {
 public:
  Model(const ModelSource& source, const ModelOptions& options, Task task);

  /// Throws InvalidArgument if the model has none.
  const Tokenizer& require_tokenizer() const;
  EncodeOptions get_encode_options(TextKind kind) const;
  size_t get_max_sequence_length() const { return loaded.encoder->get_max_sequence_length(); }
  size_t get_dimension() const { return postprocessor.config.options.dimension; }

  PipelineConfig config;
  size_t thread_count;
  LoadedTokenizer tokenization;
  LoadedEncoder loaded;
  Postprocessor postprocessor;
  /// The truncation lengths, in tokens, or kNoLimit.
  PerTextKind<size_t> max_lengths;

 private:
  void resolve_max_lengths(std::optional<size_t> requested_length, Task task);

  Truncation truncation_;
};

}  // namespace gnomon::embedder
