#include "gnomon/collection.h"

#include <fcntl.h>
#include <unistd.h>

#include "collection/collection_state.h"
#include "collection/collection_status.h"
#include "collection/copy_collection.h"
#include "collection/document_selection.h"
#include "collection/export_records.h"
#include "collection/pending_vectors.h"
#include "collection/query.h"
#include "collection/refresh.h"
#include "collection/remove_paths.h"
#include "collection/side_files.h"
#include "collection/storage.h"
#include "collection/stored_documents.h"
#include "collection/update_documents.h"
#include "collection/update_files.h"
#include "core/enum_names.h"
#include "core/files.h"
#include "formats/sqlite_vfs.h"

namespace gnomon {

namespace fs = std::filesystem;
using collection::Connection;
using collection::Storage;

SearchMode parse_search_mode(std::string_view name) {
  constexpr EnumNames<SearchMode, 3> kModes = {{{"hybrid", SearchMode::kHybrid},
                                                {"vector", SearchMode::kVector},
                                                {"keyword", SearchMode::kKeyword}}};
  return parse_enum(kModes, "mode", name);
}

Collection::Collection(const fs::path& path, const CollectionOptions& options)
    : state_(std::make_shared<State>(std::make_shared<Storage>(path, options))) {}

bool Collection::is_at(const fs::path& path) try {
  if (path == kTemporaryCollectionPath || !is_file(path)) return false;
  Connection connection(fs::canonical(path), false);
  return connection.database().run("PRAGMA application_id") == collection::kApplicationId;
} catch (const FormatError&) {
  // A corrupt collection is reported as one when it is opened.
  return collection::has_collection_header(path);
}

bool Collection::remove_if_empty(const fs::path& path) {
  if (!is_at(path)) return false;
  const LockableFile file(fs::canonical(path));
  const collection::FileSignature signature = collection::read_signature(file);
  if (Connection(file.path(), false).database().run("SELECT 1 FROM documents")) return false;
  // Every open connection holds a shared lock on these bytes.
  return file.try_lock(sqlite::kSharedBytes, LockableFile::LockKind::kExclusive) &&
         collection::is_wal_empty(file) && collection::read_signature(file) == signature &&
         unlink(file.path().c_str()) == 0;
}

UpdateReport Collection::index(const ListArgument<fs::path>& paths, const UpdateOptions& options) {
  const State::Call call(*state_);
  call.storage().bind_model();
  return collection::update_files(call.storage(), paths, options);
}

UpdateReport Collection::index_sources(const UpdateOptions& options) {
  const State::Call call(*state_);
  return collection::update_files(call.storage(), std::nullopt, options);
}

RefreshReport Collection::refresh(const RefreshOptions& options) {
  const State::Call call(*state_);
  return collection::refresh_sources(call.storage(), options);
}

void Collection::watch(const UpdateOptions& options,
                       const std::function<void(const UpdateReport&)>& on_update) {
  const State::Call call(*state_);
  collection::watch_sources(call.storage(), options, on_update);
}

size_t Collection::remove_paths(const ListArgument<fs::path>& paths) {
  const State::Call call(*state_);
  return collection::remove_stored_paths(call.storage(), paths);
}

size_t Collection::remove_records(const ListArgument<std::string>& ids) {
  const State::Call call(*state_);
  return collection::remove_stored_records(call.storage(), ids);
}

CollectionStatus Collection::get_status() const {
  const State::Call call(*state_);
  return collection::read_collection_status(call.storage());
}

std::vector<SkippedFile> Collection::list_skipped_files() const {
  const State::Call call(*state_);
  return collection::read_skipped_files(call.storage());
}

size_t Collection::embed_pending(const UpdateOptions& options, UpdateReport* report) {
  const State::Call call(*state_);
  const auto [embedded_count, reused_count] =
      collection::embed_all_pending_passages(call.storage(), options.stop, options.on_progress);
  if (report != nullptr) report->embedded_passages += embedded_count;
  return embedded_count + reused_count;
}

size_t Collection::count_pending_passages() const {
  const State::Call call(*state_);
  return collection::count_pending_passages(call.storage());
}

UpdateReport Collection::upsert(const ListArgument<Document>& documents,
                                const UpdateOptions& options) {
  const State::Call call(*state_);
  return collection::upsert_documents(call.storage(), documents, options);
}

UpdateReport Collection::upsert(const ListArgument<Document>& documents, MatrixView vectors,
                                const UpdateOptions& options) {
  const State::Call call(*state_);
  return collection::upsert_with_vectors(call.storage(), documents, vectors, options);
}

void Collection::update_metadata(const ListArgument<std::string>& ids,
                                 const ListArgument<std::string>& metadata) {
  const State::Call call(*state_);
  collection::update_metadata(call.storage(), ids, metadata);
}

size_t Collection::remove(const ListArgument<std::string>& ids) {
  const State::Call call(*state_);
  return collection::remove_documents(call.storage(), ids);
}

size_t Collection::remove_matching(const DocumentFilter& filter) {
  const State::Call call(*state_);
  return collection::remove_matching_documents(call.storage(), filter);
}

std::optional<Document> Collection::get(std::string_view id) const {
  const State::Call call(*state_);
  std::optional<Document> document;
  call.storage().read([&](Connection& connection) {
    if (const auto stored = collection::find_document(connection, id)) {
      document = collection::read_document(connection, stored->key);
      document->id = id;
      collection::StaleFileCache stale_files;
      document->is_stale = is_document_stale(connection, stored->key, stale_files);
    }
  });
  return document;
}

std::vector<PassageHit> Collection::search(std::string_view query,
                                           const QueryOptions& options) const {
  return std::move(search_batch({&query, 1}, {}, options)[0]);
}

std::vector<std::vector<PassageHit>> Collection::search_batch(const TextList& queries,
                                                              MatrixView vectors,
                                                              const QueryOptions& options) const {
  const State::Call call(*state_);
  return collection::search_collection(call.storage(), queries, vectors, options);
}

std::vector<Document> Collection::list(const ListOptions& options) const {
  const State::Call call(*state_);
  return collection::list_documents(call.storage(), options);
}

size_t Collection::count(const DocumentFilter& filter) const {
  const State::Call call(*state_);
  return collection::count_documents(call.storage(), filter);
}

size_t Collection::export_records(const fs::path& path) const {
  const State::Call call(*state_);
  return collection::export_records(call.storage(), path);
}

size_t Collection::stream_records(const std::function<void(std::string_view)>& write) const {
  const State::Call call(*state_);
  return collection::stream_records(call.storage(), write);
}

void Collection::copy(const fs::path& path, const std::optional<CollectionModel>& model,
                      const UpdateOptions& options) const {
  const State::Call call(*state_);
  collection::copy_collection(call.storage(), path, model, options);
}

void Collection::close() { state_->close(); }

size_t Collection::size() const {
  const State::Call call(*state_);
  size_t document_count = 0;
  call.storage().read([&](Connection& connection) {
    document_count = collection::read_last_commit(connection.database()).document_count;
  });
  return document_count;
}

Metric Collection::metric() const {
  const State::Call call(*state_);
  return call.storage().model().vector_format().metric;
}

std::optional<std::string> Collection::get_model_name() const {
  const State::Call call(*state_);
  std::optional<std::string> name;
  call.storage().read([&](Connection& connection) {
    name = collection::read_setting(connection.database(), "model");
  });
  return name;
}

Embedder Collection::embedder() const {
  const State::Call call(*state_);
  call.storage().bind_model();
  return call.storage().model().get_embedder();
}

}  // namespace gnomon
