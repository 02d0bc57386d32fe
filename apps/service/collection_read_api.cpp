#include "service/collection_read_api.h"

#include <algorithm>
#include <charconv>

#include "service/fresh_search.h"
#include "service/request_error.h"
#include "service/validation.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// These limit the ids, texts and metadata of one response, unless it has only one element.
constexpr size_t kMaxSearchResultBytes = size_t{16} << 20;
constexpr size_t kMaxDocumentPageBytes = size_t{1} << 20;

constexpr size_t kDefaultDocumentPageSize = 100;
constexpr size_t kEstimatedHitBytes = 3072;

size_t parse_page_size(const std::string& text, size_t max_size) {
  size_t size = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, size).ptr != end || size == 0 || size > max_size)
    throw_error<InvalidArgument>("limit is {:?}; expected an integer from 1 to {}", text, max_size);
  return size;
}

ListOptions parse_list_options(const QueryParameters& query, size_t max_size) {
  ListOptions options{.limit = std::min(kDefaultDocumentPageSize, max_size),
                      .max_bytes = kMaxDocumentPageBytes};
  DocumentFilter& filter = options.filter;
  for (const auto& [name, value] : query) {
    if (value.empty() && name != "after")
      throw_error<InvalidArgument>("the query parameter {:?} is empty", name);
    if (name == "under") {
      (filter.under.paths ? *filter.under.paths : filter.under.paths.emplace()).emplace_back(value);
    } else if (name == "include" || name == "exclude") {
      (name == "include" ? filter.include : filter.exclude).push_back(value);
    } else if (std::ranges::count(query, name, &QueryParameters::value_type::first) > 1) {
      throw_error<InvalidArgument>("the query parameter {:?} is given twice", name);
    } else if (name == "limit") {
      options.limit = parse_page_size(value, max_size);
    } else if (name == "after") {
      options.after = value;
    } else if (name == "where") {
      filter.where = value;
    } else {
      throw_error<InvalidArgument>(
          "unknown query parameter {:?}; expected one of: limit, after, where, under, include, "
          "exclude",
          name);
    }
  }
  return options;
}

std::string format_next_page_url(QueryParameters query, const std::string& last_id) {
  std::erase_if(query, [](const auto& parameter) { return parameter.first == "after"; });
  query.emplace_back("after", last_id);
  return "/documents?" + format_query_string(query);
}

void refresh_project(const ApiRequest& request, SearchMode mode) {
  if (!request.models.project_directory) return;
  Collection collection = request.require_collection();
  RefreshOptions options;
  options.stop = request.stop;
  options.monitor = true;
  refresh_for_search(collection, mode, options);
}

void write_stored_document(JsonWriter& writer, const Document& document) {
  writer.begin_object().write_member("id", document.id).write_member("text", document.text);
  writer.write_key("metadata").write_serialized(document.metadata);
  // Omitted if false, so that /upsert accepts a current document as it is.
  if (document.is_stale) writer.write_member("is_stale", true);
  writer.end_object();
}

}  // namespace

std::string handle_search(const ApiRequest& request) {
  const Collection collection = request.require_collection();
  const Json body = request.body;
  require_known_keys(body, {"query", "vector", "k", "mode", "where", "under", "include", "exclude",
                            "rerank", "mmr", "max_per_document", "min_score"});
  QueryOptions options = parse_query_options(body, request.limits.max_input_count);
  options.under = request.resolve_paths(parse_path_filter(body["under"]));
  options.stop = request.stop;
  options.max_bytes = kMaxSearchResultBytes;
  if (body["rerank"].boolean_or(false)) options.reranker = request.require_reranker();
  std::vector<float> vector;
  if (body["vector"]) append_vector(body["vector"], vector);
  std::vector<std::string_view> queries;
  if (body["query"] || vector.empty()) queries.push_back(body["query"].string());

  refresh_project(request, options.mode);
  using enum Scheduler::TaskKind;
  return request.run_read_task(
      options.reranker ? kLongRead : kRead, options.k * kEstimatedHitBytes, [&] {
        if (!body["mode"] && vector.empty() && !request.models.embedder &&
            !collection.get_model_name())
          options.mode = SearchMode::kKeyword;
        const auto hits = collection.search_batch(
            queries, vector.empty() ? MatrixView() : MatrixView(vector, vector.size()), options);
        std::string response;
        JsonWriter writer(response);
        writer.begin_array();
        for (const PassageHit& hit : hits[0]) writer.write_serialized(to_json(hit));
        writer.end_array();
        return response;
      });
}

std::string handle_document_list(const ApiRequest& request) {
  const Collection collection = request.require_collection();
  ListOptions options = parse_list_options(request.query, request.limits.max_input_count);
  options.filter.under = request.resolve_paths(options.filter.under);
  refresh_project(request, SearchMode::kKeyword);
  return request.run_read_task(Scheduler::TaskKind::kRead, 2 * kMaxDocumentPageBytes, [&] {
    const std::vector<Document> documents = collection.list(options);
    std::string response;
    JsonWriter writer(response);
    writer.begin_object().write_key("documents").begin_array();
    for (const Document& document : documents) write_stored_document(writer, document);
    writer.end_array().write_key("next");
    const bool has_next_page =
        !documents.empty() && !collection.list({options.filter, 1, documents.back().id}).empty();
    has_next_page ? writer.write(format_next_page_url(request.query, documents.back().id))
                  : writer.write(nullptr);
    writer.end_object();
    return response;
  });
}

std::string handle_document(const ApiRequest& request) {
  const Collection collection = request.require_collection();
  refresh_project(request, SearchMode::kKeyword);
  return request.run_read_task(Scheduler::TaskKind::kRead, 0, [&] {
    const std::optional<Document> document = collection.get(request.id);
    if (!document) {
      throw RequestError{RequestError::Kind::kNotFound,
                         fmt::format("no document has the id {:?}", request.id)};
    }
    std::string response;
    JsonWriter writer(response);
    write_stored_document(writer, *document);
    return response;
  });
}

}  // namespace gnomon::service
