#pragma once

// The embedding and reranking steps that the APIs of all services share.

#include <span>
#include <string_view>
#include <vector>

#include "service/api_request.h"
#include "service/vector_response.h"

namespace gnomon::service {

/// `name` is null for the default prompt, "query", "document", or the name of a saved prompt.
EmbedParams parse_prompt_name(const Embedder& embedder, Json name);
/// `dimensions` is null for the model's dimension, or a smaller positive integer.
size_t parse_dimension(const Embedder& embedder, Json dimensions);

/// Also reserves the memory of the response. Throws RequestError (kLimitExceeded) if the
/// vectors alone would exceed the server's memory bound.
Embeddings compute_embeddings(const ApiRequest& request, std::span<const std::string_view> texts,
                              const EmbedParams& params, size_t dimension, bool normalize);

/// Returns the first `top_n` entries by descending logit. Each score is the sigmoid of the logit.
std::vector<Ranked> compute_ranking(const ApiRequest& request, std::string_view query,
                                    std::span<const std::string_view> texts, bool truncate,
                                    size_t top_n);

/// Returns the total size of `texts`.
size_t count_text_bytes(std::span<const std::string_view> texts);

}  // namespace gnomon::service
