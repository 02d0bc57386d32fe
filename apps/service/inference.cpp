#include "service/inference.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "service/request_error.h"
#include "support/errors.h"

namespace gnomon::service {

EmbedParams parse_prompt_name(const Embedder& embedder, Json name) {
  if (!name) return {};
  if (name.string() == "query") return {.kind = TextKind::kQuery};
  if (name.string() == "document") return {.kind = TextKind::kDocument};
  std::set<std::string_view> valid_names = {"query", "document"};
  for (const auto& [saved_name, prompt] : embedder.get_saved_prompts()) {
    if (saved_name == name.string()) return {.prefix = prompt};
    valid_names.insert(saved_name);
  }
  name.reject(
      fmt::format("is {:?}; expected one of: {}", name.string(), fmt::join(valid_names, ", ")));
}

size_t parse_dimension(const Embedder& embedder, Json dimensions) {
  const size_t dimension = dimensions.unsigned_integer_or(embedder.dimension());
  if (dimension == 0 || dimension > embedder.dimension()) {
    dimensions.reject(
        fmt::format("is {}; expected 1 to {} for this model", dimension, embedder.dimension()));
  }
  return dimension;
}

Embeddings compute_embeddings(const ApiRequest& request, std::span<const std::string_view> texts,
                              const EmbedParams& params, size_t dimension, bool normalize) {
  // 128 MiB of float32 values with the default --max-inputs.
  const size_t max_value_count = std::max<size_t>(request.limits.max_input_count, 2048) * 16384;
  const size_t model_dimension = request.require_embedder().dimension();
  if (texts.size() * model_dimension > max_value_count) {
    throw RequestError{
        RequestError::Kind::kLimitExceeded,
        fmt::format("the request has {} texts, but the limit is {} for a model of dimension {}",
                    texts.size(), max_value_count / model_dimension, model_dimension)};
  }
  request.reserve_memory(estimate_vector_response_bytes(texts.size() * model_dimension));
  EmbedResult result = request.scheduler.embed(texts, params, request.stop);
  return {std::move(result.vectors), dimension, normalize,
          std::reduce(result.token_counts.begin(), result.token_counts.end())};
}

std::vector<Ranked> compute_ranking(const ApiRequest& request, std::string_view query,
                                    std::span<const std::string_view> texts, bool truncate,
                                    size_t top_n) {
  std::vector<Ranked> ranking = request.scheduler.score(query, texts, truncate, request.stop);
  for (size_t index = 0; Ranked& entry : ranking)
    entry = {index++, 1 / (1 + std::exp(-entry.logit)), entry.logit};
  std::ranges::stable_sort(ranking, std::greater(), &Ranked::logit);
  ranking.resize(std::min(ranking.size(), top_n));
  return ranking;
}

size_t count_text_bytes(std::span<const std::string_view> texts) {
  size_t byte_count = 0;
  for (const std::string_view text : texts) byte_count += text.size();
  return byte_count;
}

}  // namespace gnomon::service
