#include "service/openai_api.h"

#include "service/inference.h"
#include "service/request_error.h"
#include "service/validation.h"
#include "support/errors.h"
#include "support/text.h"

namespace gnomon::service {
namespace {

std::vector<std::string_view> list_model_ids(const Models& models) {
  std::vector<std::string_view> ids;
  if (models.embedder) ids.emplace_back(models.embedder_id);
  if (models.reranker) ids.emplace_back(models.reranker_id);
  return ids;
}

void write_openai_model(JsonWriter& writer, std::string_view id) {
  writer.begin_object().write_member("id", id).write_member("object", "model");
  writer.write_member("created", 0).write_member("owned_by", "gnomon").end_object();
}

template <bool kIsBase64>
void write_openai_embedding(JsonWriter& writer, size_t index, std::span<const float> vector) {
  writer.begin_object().write_member("object", "embedding").write_member("index", index);
  writer.write_key("embedding");
  if constexpr (kIsBase64) {
    // Base64 needs no escaping, so skip the per-byte scan in `write`.
    writer.write_serialized('"' + encode_base64(view_bytes(vector)) + '"');
  } else {
    writer.write_array(vector);
  }
  writer.end_object();
}

}  // namespace

ResponseBody handle_openai_embeddings(const ApiRequest& request) {
  const Embedder& embedder = request.require_embedder();
  const Json body = request.body;
  require_known_keys(
      body, {"input", "encoding_format", "dimensions", "input_type", "truncate", "model", "user"});
  require_optional_strings(body, {"model", "user"});
  const bool is_base64 = parse_enum(EnumNames<bool, 2>{{{"float", false}, {"base64", true}}},
                                    "encoding_format", body["encoding_format"].string_or("float"));
  EmbedParams params = parse_prompt_name(embedder, body["input_type"]);
  params.truncate = body["truncate"].boolean_or(true);
  Embeddings embeddings =
      compute_embeddings(request, parse_texts(body["input"], request.limits.max_input_count),
                         params, parse_dimension(embedder, body["dimensions"]), true);

  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("object", "list");
  writer.write_member("model", request.models.embedder_id).write_key("usage").begin_object();
  writer.write_member("prompt_tokens", embeddings.token_count);
  writer.write_member("total_tokens", embeddings.token_count).end_object().write_key("data");
  return format_vector_response(
      std::move(response), std::move(embeddings),
      is_base64 ? write_openai_embedding<true> : write_openai_embedding<false>, "}");
}

std::string handle_openai_model_list(const ApiRequest& request) {
  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("object", "list").write_key("data").begin_array();
  for (const std::string_view id : list_model_ids(request.models)) write_openai_model(writer, id);
  writer.end_array().end_object();
  return response;
}

std::string handle_openai_model(const ApiRequest& request) {
  if (std::ranges::count(list_model_ids(request.models), request.id) == 0) {
    throw RequestError{RequestError::Kind::kNotFound,
                       fmt::format("model {:?} is not served; see /v1/models", request.id)};
  }
  std::string response;
  JsonWriter writer(response);
  write_openai_model(writer, request.id);
  return response;
}

}  // namespace gnomon::service
