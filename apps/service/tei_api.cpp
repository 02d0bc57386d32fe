#include "service/tei_api.h"

#include <algorithm>

#include "gnomon/version.h"
#include "service/inference.h"
#include "service/request_error.h"
#include "service/validation.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// Limits of one /tokenize request.
constexpr size_t kMaxTokenizeBytes = size_t{1} << 20;
constexpr size_t kMaxTokenizeTokenCount = size_t{1} << 18;
/// The ratio of its response's size to its texts'.
constexpr size_t kEstimatedTokenizeExpansion = 24;

void require_right_truncation(Json body) {
  const Json direction = body["truncation_direction"];
  if (direction.string_or("right") != "right" && direction.string() != "Right")
    direction.reject(fmt::format("is {:?}; expected \"Right\"", direction.string()));
}

void write_tei_tokens(JsonWriter& writer, const Tokenizer& tokenizer, std::string_view text,
                      const EncodeOptions& options) {
  const Encoding encoding = tokenizer.encode_with_offsets(text, {}, options);
  writer.begin_array();
  for (size_t index = 0; index < encoding.ids.size(); ++index) {
    const TokenId id = encoding.ids[index];
    const Offset& offset = encoding.offsets[index];
    const bool is_special = options.add_special_tokens && offset == Offset();
    writer.begin_object().write_member("id", id).write_member("special", is_special);
    if (is_special) {
      writer.write_member("text", tokenizer.id_to_token(id).value_or(""));
      writer.write_member("start", nullptr).write_member("stop", nullptr);
    } else {
      writer.write_member("text", text.substr(offset.begin, offset.end - offset.begin));
      writer.write_member("start", offset.begin).write_member("stop", offset.end);
    }
    writer.end_object();
  }
  writer.end_array();
}

std::string_view get_tei_dtype(Precision precision) {
  switch (precision) {
    case Precision::kF32:
      return "float32";
    case Precision::kF16:
      return "float16";
    case Precision::kBF16:
      return "bfloat16";
    default:
      return name_of(precision);
  }
}

}  // namespace

ResponseBody handle_tei_embed(const ApiRequest& request) {
  const Embedder& embedder = request.require_embedder();
  const Json body = request.body;
  require_known_keys(body, {"inputs", "normalize", "truncate", "truncation_direction", "dimensions",
                            "prompt_name", "encoding_format", "model"});
  require_optional_strings(body, {"model"});
  require_right_truncation(body);
  if (const Json format = body["encoding_format"]; format.string_or("float") != "float")
    format.reject(fmt::format("is {:?}; expected \"float\"", format.string()));
  EmbedParams params = parse_prompt_name(embedder, body["prompt_name"]);
  params.truncate = body["truncate"].boolean_or(true);
  Embeddings embeddings = compute_embeddings(
      request, parse_texts(body["inputs"], request.limits.max_input_count), params,
      parse_dimension(embedder, body["dimensions"]), body["normalize"].boolean_or(true));
  return format_vector_response("", std::move(embeddings), write_float_vector, "");
}

std::string handle_tei_rerank(const ApiRequest& request) {
  request.require_reranker();
  const Json body = request.body;
  require_known_keys(body, {"query", "texts", "documents", "top_n", "raw_scores", "return_text",
                            "truncate", "truncation_direction", "model"});
  require_optional_strings(body, {"model"});
  require_right_truncation(body);
  if (body["texts"] && body["documents"]) body["documents"].reject("is given together with texts");
  const auto texts =
      parse_texts(body[body["documents"] ? "documents" : "texts"], request.limits.max_input_count);
  const bool uses_raw_scores = body["raw_scores"].boolean_or(false);
  const bool returns_text = body["return_text"].boolean_or(false);
  // An escaped byte takes up to 6 characters.
  if (returns_text) request.reserve_memory(6 * count_text_bytes(texts));
  const std::vector<Ranked> ranking =
      compute_ranking(request, body["query"].string(), texts, body["truncate"].boolean_or(true),
                      body["top_n"].unsigned_integer_or(SIZE_MAX));

  std::string response;
  JsonWriter writer(response);
  writer.begin_array();
  for (const auto& [index, score, logit] : ranking) {
    writer.begin_object().write_member("index", index);
    writer.write_member("score", uses_raw_scores ? logit : score);
    if (returns_text) writer.write_member("text", texts[index]);
    writer.end_object();
  }
  writer.end_array();
  return response;
}

std::string handle_tei_tokenize(const ApiRequest& request) {
  const Embedder& embedder = request.require_embedder();
  if (embedder.tokenizer() == nullptr)
    throw RequestError{RequestError::Kind::kNotConfigured, "the model has no tokenizer"};
  const Json body = request.body;
  require_known_keys(body, {"inputs", "add_special_tokens", "prompt_name", "model"});
  require_optional_strings(body, {"model"});
  const EmbedParams params = parse_prompt_name(embedder, body["prompt_name"]);
  const std::string prompt = params.prefix.value_or(embedder.get_prompt(params.kind));
  const EncodeOptions options{body["add_special_tokens"].boolean_or(true)};
  const auto texts = parse_texts(body["inputs"], request.limits.max_input_count);
  const auto check_limit = [](size_t count, size_t max_count, std::string_view unit) {
    if (count <= max_count) return;
    throw RequestError{RequestError::Kind::kLimitExceeded,
                       fmt::format("inputs exceeds the limit of {} {}", max_count, unit)};
  };
  const size_t byte_count = count_text_bytes(texts);
  check_limit(byte_count, kMaxTokenizeBytes, "bytes");

  return request.run_read_task(
      Scheduler::TaskKind::kRead, byte_count * kEstimatedTokenizeExpansion, [&] {
        std::string response;
        JsonWriter writer(response);
        writer.begin_array();
        for (size_t token_count = 0; const std::string_view text : texts) {
          const std::string input = prompt + std::string(text);
          token_count += embedder.tokenizer()->count_tokens(
              input, {options.add_special_tokens, kMaxTokenizeTokenCount + 1});
          check_limit(token_count, kMaxTokenizeTokenCount, "tokens");
          write_tei_tokens(writer, *embedder.tokenizer(), input, options);
        }
        writer.end_array();
        return response;
      });
}

std::string handle_tei_info(const ApiRequest& request) {
  const Embedder& embedder = request.require_embedder();
  const RequestLimits& limits = request.limits;
  // A model without a length limit is limited by the request size.
  const size_t max_length =
      embedder.max_length() == kNoLimit ? limits.max_body_bytes : embedder.max_length();
  const std::string commit = embedder.commit();
  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("model_id", request.models.embedder_id);
  writer.write_member("served_model_name", request.models.embedder_id).write_key("model_sha");
  commit.empty() ? writer.write(nullptr) : writer.write(commit);
  writer.write_member("model_dtype", get_tei_dtype(embedder.runtime().precision));
  writer.write_key("model_type").begin_object().write_key("embedding").begin_object();
  writer.write_member("pooling", embedder.get_pooling_name()).end_object().end_object();
  writer.write_member("max_concurrent_requests", limits.max_request_count);
  writer.write_member("max_input_length", max_length);
  writer.write_member("max_batch_tokens", max_length * limits.max_input_count);
  writer.write_member("max_batch_requests", nullptr);
  writer.write_member("max_client_batch_size", limits.max_input_count);
  writer.write_member("auto_truncate", true);
  writer.write_member("tokenization_workers", embedder.runtime().threads);
  writer.write_member("version", kVersion).end_object();
  return response;
}

}  // namespace gnomon::service
