#include "service/cohere_api.h"

#include <algorithm>

#include "service/inference.h"
#include "service/request_error.h"
#include "service/validation.h"
#include "support/cancellation.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// Each field multiplies the cost of reading a document.
constexpr size_t kMaxRankFieldCount = 16;

/// `document` is an object whose `rank_fields` are joined by newlines, or a string, which stands
/// for an object with the single field "text".
std::string get_rerank_text(Json document, std::span<const std::string> rank_fields) {
  if (document.type() != Json::Type::kObject) {
    std::string text(document.string());
    if (rank_fields.size() > 1 || rank_fields[0] != "text")
      document.reject("is a string, but rank_fields selects the fields of objects");
    return text;
  }
  std::string text(document[rank_fields[0]].string());
  for (const std::string& field : rank_fields.subspan(1))
    text.append("\n").append(document[field].string());
  return text;
}

std::vector<std::string> parse_rank_fields(Json fields) {
  if (!fields) return {"text"};
  require_array(fields, kMaxRankFieldCount);
  std::vector<std::string> names = parse_strings(fields);
  for (const std::string& name : names) {
    if (std::ranges::count(names, name) > 1) fields.reject(fmt::format("has {:?} twice", name));
  }
  return names;
}

/// Truncates each text to `max_token_count` tokens. Returns the total token count of the pairs of
/// `query` and a text, without special tokens.
size_t truncate_rerank_texts(const ApiRequest& request, std::string_view query,
                             std::span<std::string> texts, size_t max_token_count) {
  const Reranker& reranker = request.require_reranker();
  const Tokenizer* tokenizer = reranker.tokenizer();
  if (tokenizer == nullptr)
    throw RequestError{RequestError::Kind::kNotConfigured, "the reranker has no tokenizer"};
  const size_t max_length = reranker.max_length();
  const size_t query_token_count = tokenizer->count_tokens(query, {false, max_length});
  size_t total_token_count = 0;
  for (std::string& text : texts) {
    check_cancellation(request.stop);
    size_t token_count = tokenizer->count_tokens(text, {false, max_length});
    if (token_count > max_token_count) {
      token_count = max_token_count;
      text.resize(
          tokenizer->encode_with_offsets(text, {}, {false, token_count}).offsets.back().end);
    }
    total_token_count += std::min(query_token_count + token_count, max_length);
  }
  return total_token_count;
}

std::string rerank_documents(const ApiRequest& request, std::string_view api_version,
                             bool returns_documents_by_default) {
  const Json body = request.body;
  require_optional_strings(body, {"model"});
  require_array(body["documents"], request.limits.max_input_count);
  const std::string_view query = body["query"].string();
  const std::vector<std::string> rank_fields = parse_rank_fields(body["rank_fields"]);
  const size_t top_n = parse_positive_integer(body["top_n"], SIZE_MAX);
  const size_t max_token_count = parse_positive_integer(body["max_tokens_per_doc"], SIZE_MAX);
  const bool truncates = body["truncation"].boolean_or(true);
  const bool returns_documents = body["return_documents"].boolean_or(returns_documents_by_default);

  std::vector<Json> documents;
  size_t byte_count = 0;
  for (const Json document : body["documents"])
    byte_count += documents.emplace_back(document).dump().size();
  // A copy of the texts, and the response.
  request.reserve_memory(byte_count * (returns_documents ? 3 : 1));
  std::vector<std::string> texts;
  texts.reserve(documents.size());
  for (const Json document : documents) texts.push_back(get_rerank_text(document, rank_fields));
  size_t token_count = 0;
  request.scheduler.run_task(Scheduler::TaskKind::kRead, request.stop, [&] {
    token_count = truncate_rerank_texts(request, query, texts, max_token_count);
  });
  const std::vector<std::string_view> text_views(texts.begin(), texts.end());
  const std::vector<Ranked> ranking = compute_ranking(request, query, text_views, truncates, top_n);

  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("model", request.models.reranker_id);
  writer.write_key("results").begin_array();
  for (const Ranked& entry : ranking) {
    writer.begin_object().write_member("index", entry.index);
    writer.write_member("relevance_score", entry.score);
    const Json document = documents[entry.index];
    if (returns_documents && document.type() == Json::Type::kObject) {
      writer.write_member("document", document);
    } else if (returns_documents) {
      writer.write_key("document").begin_object().write_member("text", document).end_object();
    }
    writer.end_object();
  }
  writer.end_array();
  writer.write_key("usage").begin_object().write_member("total_tokens", token_count).end_object();
  writer.write_key("meta").begin_object().write_key("api_version").begin_object();
  writer.write_member("version", api_version).end_object().end_object().end_object();
  return response;
}

}  // namespace

std::string handle_cohere_rerank_v1(const ApiRequest& request) {
  request.require_reranker();
  require_known_keys(request.body, {"query", "documents", "top_n", "return_documents",
                                    "rank_fields", "max_chunks_per_doc", "truncation", "model"});
  if (const Json count = request.body["max_chunks_per_doc"]; count.unsigned_integer_or(1) != 1)
    count.reject(fmt::format("is {}; expected 1, as long documents are truncated", count.digits()));
  // Jina's default is true and Cohere's is false, but its clients accept the additional member.
  return rerank_documents(request, "1", true);
}

std::string handle_cohere_rerank_v2(const ApiRequest& request) {
  request.require_reranker();
  require_known_keys(request.body, {"query", "documents", "top_n", "return_documents",
                                    "max_tokens_per_doc", "priority", "model"});
  // `priority` changes no result, so only its type is checked.
  std::ignore = request.body["priority"].unsigned_integer_or(0);
  return rerank_documents(request, "2", false);
}

}  // namespace gnomon::service
