#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "gnomon/embedder.h"
#include "gnomon/export.h"
#include "gnomon/list_argument.h"

namespace gnomon {

inline constexpr std::string_view kDefaultReranker = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1";

struct Ranked {
  /// The index into the input texts.
  size_t index = 0;
  float score = 0;
  /// The model's output before its activation function, which gives `score`.
  float logit = 0;
};

/// Scores (query, text) pairs with a single-label cross-encoder, as sentence-transformers'
/// CrossEncoder does. Copies share one immutable model, and all methods are thread-safe.
class GNOMON_API Reranker {
 public:
  /// `model` is a directory, a hub name or an .onnx file. Throws InvalidArgument if `options` sets
  /// `pooling`, `normalize` or `dimensions`.
  explicit Reranker(const std::string& model, const ModelOptions& options = {});

  /// Returns [texts.size()] scores, in input order. `options.prefix` is prepended to `query`.
  std::vector<float> score(std::string_view query, const TextList& texts,
                           const EmbedOptions& options = {}) const;
  /// Like `score`, for pairs of a query and a text.
  std::vector<float> score_pairs(
      const ListArgument<std::pair<std::string_view, std::string_view>>& pairs,
      const EmbedOptions& options = {}) const;
  /// Returns one entry per text, by descending logit. Sorting by logit preserves the order where a
  /// sigmoid rounds several scores to 1.
  std::vector<Ranked> rank(std::string_view query, const TextList& texts,
                           const EmbedOptions& options = {}) const;

  /// Returns a reranker that shares this model, but throws InvalidArgument for a pair longer than
  /// max_length().
  Reranker without_truncation() const;

  /// Returns the maximum token count of a pair, including special tokens.
  size_t max_length() const;
  const Runtime& runtime() const;
  /// Returns null if the model has no tokenizer.
  const Tokenizer* tokenizer() const;

 private:
  std::shared_ptr<const embedder::Model> model_;
  bool truncates_ = true;
};

/// Returns whether `model` was saved as a sentence-transformers CrossEncoder or, without that
/// library's modules, as a sequence classifier or a causal language model with a chat template
/// that `options.tokenizer` does not override. Embedder accepts some of these, but they were not
/// trained to embed. Reads no weights.
GNOMON_API bool is_cross_encoder(const std::string& model, const ModelOptions& options = {});

}  // namespace gnomon
