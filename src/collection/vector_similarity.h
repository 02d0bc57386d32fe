#pragma once

#include <cmath>

#include "gnomon/embedder.h"
#include "gnomon/index.h"

namespace gnomon::collection {

/// Throws InvalidArgument if the model's similarity function has no metric.
inline Metric get_model_metric(const Embedder& model) {
  return model.similarity() == "euclidean" ? Metric::kL2 : parse_metric(model.similarity());
}

/// Converts a score in Hits to a passage's vector score, for which higher is better. Under
/// Metric::kL2 that is the negated Euclidean distance, as in sentence-transformers.
inline float to_similarity(Metric metric, float score) {
  return metric == Metric::kL2 ? 0.0F - std::sqrt(score) : score;
}

}  // namespace gnomon::collection
