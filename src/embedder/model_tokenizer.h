#pragma once

#include <string>
#include <string_view>

#include "embedder/per_text_kind.h"
#include "gnomon/embedder.h"

namespace gnomon::embedder {

/// A model's tokenizer and prompts, loaded without reading its weights.
class ModelTokenizer {
 public:
  /// The arguments are those of Embedder. Throws InvalidArgument if the model has no tokenizer.
  ModelTokenizer(const std::string& model, const ModelOptions& options);

  /// Equals Embedder::count_tokens.
  size_t count_tokens(std::string_view text, TextKind kind, size_t max_count) const;
  /// Equals Embedder::tokenizer_fingerprint.
  std::string compute_fingerprint() const;

 private:
  std::optional<Tokenizer> tokenizer_;
  PerTextKind<std::string> prompts_;
  bool adds_special_tokens_;
};

}  // namespace gnomon::embedder
