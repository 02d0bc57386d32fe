#include "collection/document_selection.h"

#include <algorithm>

#include "collection/id_page.h"
#include "collection/passage_filter.h"
#include "collection/writer.h"
#include "core/errors.h"

namespace gnomon::collection {
namespace {

/// The cost of looking up a document by key, relative to that of scanning one index entry.
constexpr size_t kDocumentLookupCost = 16;

/// Returns the members of `keys` that are keys of documents, in ascending order.
std::vector<RowId> find_document_keys(const ReadContext& context, const KeySet& keys) {
  sqlite::Database& database = context.connection.database();
  const Commit& commit = context.snapshot.commit;
  std::vector<RowId> document_keys;
  if (std::cmp_less(keys.count_keys() * kDocumentLookupCost, commit.document_count)) {
    document_keys = keys.list_keys({0, commit.next_key});
    std::erase_if(document_keys, [&](RowId key) {
      return !database.run("SELECT 1 FROM documents WHERE key = ?", {key});
    });
    return document_keys;
  }
  for (auto rows = database.query("SELECT key FROM documents INDEXED BY documents_by_generation");
       rows.next();) {
    if (keys.contains(rows.get_integer(0))) document_keys.push_back(rows.get_integer(0));
  }
  std::ranges::sort(document_keys);
  return document_keys;
}

/// Whether looking up all of `keys` is cheaper than scanning ids until `limit` of them match.
bool is_selective_filter(const Commit& commit, const KeySet& keys, size_t limit) {
  const auto match_count = static_cast<double>(keys.count_keys());
  const double scanned_fraction =
      std::min(static_cast<double>(limit) / std::max(match_count, 1.0), 1.0);
  return match_count * kDocumentLookupCost <
         scanned_fraction * static_cast<double>(commit.document_count);
}

}  // namespace

std::vector<Document> list_documents(Storage& storage, const ListOptions& options) {
  const PassageFilter filter(options.filter);
  std::vector<Document> documents;
  if (options.limit == 0) return documents;
  storage.read_snapshot({}, [&](const ReadContext& context) {
    const std::optional<KeySet> keys = filter.evaluate(context);
    IdPage page(context.connection, options.after, options.limit, keys);
    if (keys && is_selective_filter(context.snapshot.commit, *keys, options.limit)) {
      for (const RowId key : find_document_keys(context, *keys)) page.add_document(key);
    } else {
      page.scan_ids();
    }
    StaleFileCache stale_files;
    for (size_t byte_count = 0; const auto& [id, key] : page.get_keys_by_id()) {
      check_cancellation();
      Document& document = documents.emplace_back(read_document(context.connection, key));
      document.is_stale = is_document_stale(context.connection, key, stale_files);
      byte_count += document.id.size() + document.text.size() + document.metadata.size();
      if (byte_count > options.max_bytes) break;
    }
  });
  return documents;
}

size_t count_documents(Storage& storage, const DocumentFilter& filter) {
  const PassageFilter passage_filter(filter);
  size_t count = 0;
  storage.read_snapshot({}, [&](const ReadContext& context) {
    const std::optional<KeySet> keys = passage_filter.evaluate(context);
    count =
        keys ? find_document_keys(context, *keys).size() : context.snapshot.commit.document_count;
  });
  return count;
}

size_t remove_matching_documents(Storage& storage, const DocumentFilter& filter) {
  const PassageFilter passage_filter(filter);
  if (!filter.where.empty() && !MetadataFilter(filter.where).has_conditions())
    throw_error<InvalidArgument>("where is {}; deleting requires a condition", filter.where);
  // `exclude` alone would select every upserted document.
  if (filter.where.empty() && !filter.under.paths && filter.include.empty()) {
    throw_error<InvalidArgument>(
        "deleting requires ids, or a condition in where, under or include");
  }
  size_t removed_count = 0;
  storage.write({storage.options().wait}, [&](Writer& writer) {
    const auto snapshot = storage.get_snapshot(writer);
    const std::stop_token stop;
    const ReadContext context{writer.connection(), *snapshot, stop};
    for (const RowId key : find_document_keys(context, *passage_filter.evaluate(context))) {
      writer.remove_and_invalidate_file(key);
      ++removed_count;
    }
  });
  return removed_count;
}

}  // namespace gnomon::collection
