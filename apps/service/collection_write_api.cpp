#include "service/collection_write_api.h"

#include "service/validation.h"
#include "support/errors.h"

namespace gnomon::service {
namespace {

/// An id must fit into a URL, with three characters per byte.
constexpr size_t kMaxUpsertedIdBytes = 2048;

struct UpsertBatch {
  std::vector<Document> documents;
  /// Empty, or [documents.size(), dimension].
  std::vector<float> vectors;
  size_t dimension = 0;
};

void append_upserted_document(Json element, UpsertBatch& batch) {
  require_known_keys(element, {"id", "text", "metadata", "vector"});
  const Json id = element["id"], metadata = element["metadata"], vector = element["vector"];
  if (id.string().size() > kMaxUpsertedIdBytes)
    id.reject(
        fmt::format("has {} bytes; the limit is {}", id.string().size(), kMaxUpsertedIdBytes));
  if (metadata && metadata.type() != Json::Type::kObject) metadata.reject("must be an object");
  if (vector) append_vector(vector, batch.vectors);
  if (batch.documents.empty()) batch.dimension = vector.size();
  if (vector.size() != batch.dimension) {
    throw_error<InvalidArgument>("document {} has {} vector components, but document 0 has {}",
                                 batch.documents.size(), vector.size(), batch.dimension);
  }
  const std::string_view text = vector ? element["text"].string_or("") : element["text"].string();
  batch.documents.push_back(
      {std::string(id.string()), std::string(text), metadata ? metadata.dump() : "{}"});
}

Scheduler::TaskKind select_upsert_kind(Json documents) {
  constexpr size_t kMaxShortDocumentCount = 16;
  constexpr size_t kMaxShortTextBytes = size_t{16} << 10;
  if (documents.size() > kMaxShortDocumentCount) return Scheduler::TaskKind::kLongWrite;
  size_t text_bytes = 0;
  for (const Json element : documents) text_bytes += element["text"].string_or("").size();
  return text_bytes > kMaxShortTextBytes ? Scheduler::TaskKind::kLongWrite
                                         : Scheduler::TaskKind::kWrite;
}

std::string run_deletion(const ApiRequest& request, const std::function<size_t()>& remove) {
  size_t removed_count = 0;
  request.scheduler.run_task(Scheduler::TaskKind::kWrite, request.stop,
                             [&] { removed_count = remove(); });
  std::string response;
  JsonWriter(response).begin_object().write_member("removed", removed_count).end_object();
  return response;
}

}  // namespace

std::string handle_upsert(const ApiRequest& request) {
  Collection collection = request.require_collection();
  require_known_keys(request.body, {"documents"});
  const Json documents = request.body["documents"];
  require_array(documents, request.limits.max_input_count);
  UpdateReport report;
  // The documents are copied inside the task, so that queued writes hold no copies.
  request.scheduler.run_task(select_upsert_kind(documents), request.stop, [&] {
    UpsertBatch batch;
    for (const Json element : documents) append_upserted_document(element, batch);
    const UpdateOptions options{.stop = request.stop};
    report = batch.dimension == 0
                 ? collection.upsert(batch.documents, options)
                 : collection.upsert(batch.documents, MatrixView(batch.vectors, batch.dimension),
                                     options);
  });
  std::string response;
  JsonWriter writer(response);
  writer.begin_object().write_member("added", report.added).write_member("changed", report.changed);
  writer.write_member("unchanged", report.unchanged).end_object();
  return response;
}

std::string handle_delete(const ApiRequest& request) {
  Collection collection = request.require_collection();
  const Json body = request.body;
  require_known_keys(body, {"ids", "where", "under", "include", "exclude"});
  // Dropping a null condition would delete more documents than the client intended.
  for (const Json member : body) {
    if (!member) member.reject("is null; omit it or give a value");
  }
  if (const Json ids = body["ids"]) {
    if (body.size() > 1) ids.reject("is given together with a filter; expected only one of them");
    if (ids.type() != Json::Type::kArray) ids.reject("must be an array of strings");
    if (ids.size() > 0) require_array(ids, request.limits.max_input_count);
    return run_deletion(request, [&] { return collection.remove(parse_strings(ids)); });
  }
  const QueryOptions options = parse_query_options(body, 0);
  const DocumentFilter filter{options.where,
                              request.resolve_paths(parse_path_filter(body["under"])),
                              options.include, options.exclude};
  return run_deletion(request, [&] { return collection.remove_matching(filter); });
}

std::string handle_document_delete(const ApiRequest& request) {
  Collection collection = request.require_collection();
  return run_deletion(request, [&] { return collection.remove(request.id); });
}

}  // namespace gnomon::service
