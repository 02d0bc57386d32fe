#include "service/ollama_api.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "service/inference.h"
#include "service/validation.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// Settings of text generation and of Ollama's runtime, which do not change an embedding.
constexpr auto kOllamaOptionsWithoutEffect = std::to_array<std::string_view>({"embedding_only",
                                                                              "f16_kv",
                                                                              "frequency_penalty",
                                                                              "logits_all",
                                                                              "low_vram",
                                                                              "main_gpu",
                                                                              "min_p",
                                                                              "mirostat",
                                                                              "mirostat_eta",
                                                                              "mirostat_tau",
                                                                              "num_batch",
                                                                              "num_gpu",
                                                                              "num_keep",
                                                                              "num_predict",
                                                                              "num_thread",
                                                                              "numa",
                                                                              "penalize_newline",
                                                                              "presence_penalty",
                                                                              "repeat_last_n",
                                                                              "repeat_penalty",
                                                                              "seed",
                                                                              "stop",
                                                                              "temperature",
                                                                              "tfs_z",
                                                                              "top_k",
                                                                              "top_p",
                                                                              "typical_p",
                                                                              "use_mlock",
                                                                              "use_mmap"});

void validate_ollama_options(Json options, size_t max_length) {
  if (options && options.type() != Json::Type::kObject) options.reject("must be an object");
  for (const Json option : options) {
    if (!option || std::ranges::count(kOllamaOptionsWithoutEffect, option.key()) > 0) continue;
    if (option.key() != "num_ctx") option.reject("is not a supported member of options");
    // Ollama truncates to the minimum of num_ctx and the model's limit.
    if (option.unsigned_integer() < max_length) {
      option.reject(fmt::format("is {}; expected at least the model's max_length of {}",
                                option.digits(), max_length));
    }
  }
}

}  // namespace

ResponseBody handle_ollama_embed(const ApiRequest& request) {
  const auto start_time = std::chrono::steady_clock::now();
  const Embedder& embedder = request.require_embedder();
  const Json body = request.body;
  require_known_keys(body, {"input", "truncate", "dimensions", "options", "keep_alive", "model"});
  require_optional_strings(body, {"model"});
  validate_ollama_options(body["options"], embedder.max_length());
  const EmbedParams params{.truncate = body["truncate"].boolean_or(true)};
  const size_t dimension = body["dimensions"].unsigned_integer_or(0) == 0
                               ? embedder.dimension()
                               : parse_dimension(embedder, body["dimensions"]);
  // Clients send an empty input to load the model.
  const Json input = body["input"];
  const bool is_empty =
      input.type() == Json::Type::kArray ? input.size() == 0 : input.string_or("").empty();
  Embeddings embeddings =
      is_empty ? Embeddings()
               : compute_embeddings(request, parse_texts(input, request.limits.max_input_count),
                                    params, dimension, true);

  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("model", request.models.embedder_id);
  const std::chrono::nanoseconds duration = std::chrono::steady_clock::now() - start_time;
  writer.write_member("total_duration", duration.count()).write_member("load_duration", 0);
  writer.write_member("prompt_eval_count", embeddings.token_count).write_key("embeddings");
  return format_vector_response(std::move(response), std::move(embeddings), write_float_vector,
                                "}");
}

}  // namespace gnomon::service
