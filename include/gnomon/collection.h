#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gnomon/export.h"
#include "gnomon/index.h"
#include "gnomon/list_argument.h"
#include "gnomon/passages.h"

namespace gnomon {

/// Opens a private collection in $TMPDIR, which is deleted when it is closed or the process ends.
inline constexpr std::string_view kTemporaryCollectionPath = ":memory:";

/// The model settings that determine a collection's vectors, and cannot change. If no field is set
/// for a new collection, its first write decides: text selects kDefaultSearchModel, and the
/// caller's vectors select no model.
struct CollectionModel {
  /// A model source, as for Embedder; defaults to kDefaultSearchModel. When an existing collection
  /// is opened, it may name another copy of the same model.
  std::optional<std::string> name = {};
  /// See GraphOptions::file.
  std::optional<std::string> graph = {};
  /// See ModelOptions::max_length and ModelOptions::dimensions.
  std::optional<size_t> max_length = {};
  std::optional<size_t> dimensions = {};
  /// Override the model's query and document prompts.
  std::optional<std::string> query_prefix = {};
  std::optional<std::string> document_prefix = {};
  /// A branch, tag or commit on the hub. The collection records the resolved commit and reuses it.
  std::optional<std::string> revision = {};

  bool operator==(const CollectionModel&) const = default;
};

struct CollectionOptions {
  /// Unset fields are read from an existing collection. A conflicting value throws InvalidArgument.
  CollectionModel model = {};
  /// Whether to create the collection if it does not exist.
  bool create = true;
  Device device = {};
  Precision precision = Precision::kAuto;
  /// Thread count; 0 selects default_threads().
  size_t threads = 0;
  /// Timeout for acquiring the write lock.
  std::chrono::milliseconds wait = std::chrono::seconds(5);
  DownloadProgress on_download = {};
  /// Fixed like `model`. Defaults to the model's metric, and without a model to cosine.
  std::optional<Metric> metric = {};
  /// The recall target of this object's vector searches; see IndexOptions. It is not stored. Below
  /// 1, the first search builds inverted lists in memory.
  double recall = 1;
};

struct Document {
  std::string id;
  std::string text;
  /// A serialized JSON object.
  std::string metadata = "{}";
  /// Set by `get` and `list` if the document's file has changed or gone since it was indexed.
  bool is_stale = false;
  bool operator==(const Document&) const = default;
};

struct UpdateOptions {
  /// The record field that holds the document id. Defaults to "id", then "_id", then
  /// "PATH:LINE". If neither `id_field` nor `text_fields` is set, each file is read with the fields
  /// of its previous run.
  std::optional<std::string> id_field = {};
  /// The record fields whose values, joined by newlines, form the text. Defaults to "text".
  std::vector<std::string> text_fields = {};
  /// A stop request makes the call throw Cancelled.
  std::stop_token stop = {};
  /// Reports bytes of the files to be read in `index`, and documents in `upsert`.
  Progress on_progress = {};
  /// Called for each entry that is counted in UpdateReport::unreadable: a file, subdirectory or
  /// record inside a directory argument.
  std::function<void(const std::filesystem::path& path, const std::exception& error)> on_skip = {};
  /// Removes the documents of a directory that has become empty or is no longer mounted. Otherwise
  /// such a directory argument is an error.
  bool allow_empty = false;
  /// See ExtractOptions::encoding. If unset, each file is read as in its previous run.
  std::optional<std::string> encoding = {};
  /// Globs in gitignore syntax with `{a,b}` alternatives, relative to each directory argument. A
  /// file in it is indexed if it matches no `exclude` glob, and some `include` glob if there is
  /// one. If unset, each directory keeps the globs of its previous run; an empty list clears them.
  std::optional<std::vector<std::string>> include = {};
  std::optional<std::vector<std::string>> exclude = {};
  /// Makes `index` return once text and keywords are committed; see Collection::embed_pending.
  bool defer_embedding = false;
};

struct UpdateReport {
  // Document counts.
  size_t added = 0;
  size_t changed = 0;
  size_t unchanged = 0;
  size_t removed = 0;
  // Passages whose text was not yet in the collection.
  size_t embedded_passages = 0;
  // Skipped entries, by reason. A skipped directory counts as one entry.
  size_t hidden = 0;
  size_t ignored = 0;
  size_t binary = 0;
  size_t unreadable = 0;
  size_t symlinks = 0;
  size_t private_keys = 0;

  /// The name and member pointer of each counter, for serialization.
  static constexpr std::pair<const char*, size_t UpdateReport::*> kFields[] = {
      {"added", &UpdateReport::added},
      {"changed", &UpdateReport::changed},
      {"unchanged", &UpdateReport::unchanged},
      {"removed", &UpdateReport::removed},
      {"embedded_passages", &UpdateReport::embedded_passages},
      {"hidden", &UpdateReport::hidden},
      {"ignored", &UpdateReport::ignored},
      {"binary", &UpdateReport::binary},
      {"unreadable", &UpdateReport::unreadable},
      {"symlinks", &UpdateReport::symlinks},
      {"private_keys", &UpdateReport::private_keys}};
};

enum class SearchMode {
  kHybrid,   ///< A fusion of the other two scores, with signals from paths and definitions.
  kVector,   ///< Vector similarity under the model's metric.
  kKeyword,  ///< BM25.
};
/// Parses "hybrid", "vector" or "keyword". Throws InvalidArgument otherwise.
GNOMON_API SearchMode parse_search_mode(std::string_view name);

/// Restricts a search to the files at or below `paths`. A default-constructed filter allows all
/// documents, and an empty list allows none.
struct PathFilter {
  PathFilter() = default;
  PathFilter(std::vector<std::filesystem::path> list) : paths(std::move(list)) {}
  PathFilter(std::initializer_list<std::filesystem::path> list) : paths(list) {}

  std::optional<std::vector<std::filesystem::path>> paths;
};

struct QueryOptions {
  /// The maximum number of hits; at least 1.
  size_t k = 10;
  SearchMode mode = SearchMode::kHybrid;
  /// A metadata filter as a JSON object, such as {"year": {"$gte": 2020}, "tag": "news"}. An empty
  /// string disables it.
  std::string where = {};
  PathFilter under = {};
  /// Rescores and reorders the top max(k, 50) passages, or all MMR candidates if there are more.
  std::optional<Reranker> reranker = {};
  /// Applies maximal marginal relevance, after reranking.
  std::optional<Diversity> diversity = {};
  /// A stop request makes the search throw Cancelled.
  std::stop_token stop = {};
  /// The maximum number of hits from one document; at least 1.
  std::optional<size_t> max_per_document = {};
  /// Omits hits with a lower score. With a reranker, it applies to the reranker's score.
  std::optional<float> min_score = {};
  /// As in DocumentFilter.
  std::vector<std::string> include = {};
  std::vector<std::string> exclude = {};
  /// A query throws InvalidArgument if it has several candidates, and their ids, texts and metadata
  /// exceed this size.
  size_t max_bytes = kNoLimit;
};

/// Selects the documents that pass all of its conditions.
struct DocumentFilter {
  /// As in QueryOptions.
  std::string where = {};
  PathFilter under = {};
  /// Globs in gitignore syntax, for a file's path relative to its project or outermost source. An
  /// upserted document matches no glob.
  std::vector<std::string> include = {};
  std::vector<std::string> exclude = {};
};

struct ListOptions {
  DocumentFilter filter = {};
  size_t limit = kNoLimit;
  /// The last id of the previous page. Its document need not exist.
  std::optional<std::string> after = {};
  /// Ends the page with the document at which the ids, texts and metadata exceed this size.
  size_t max_bytes = kNoLimit;
};

struct SkippedFile {
  std::filesystem::path path;
  /// "hidden", "git-ignored", "excluded", "removed", "symlink", "binary", "private key", or
  /// "unreadable: MESSAGE".
  std::string cause;
};

struct CollectionStatus {
  /// The paths that were passed to `index`.
  std::vector<std::filesystem::path> sources;
  /// Unset if the collection has only the caller's vectors.
  std::optional<std::string> model;
  size_t file_count = 0;
  size_t document_count = 0;
  size_t passage_count = 0;
  /// Passages that have no vector yet.
  size_t pending_passage_count = 0;
};

struct RefreshOptions {
  /// Changed files beyond this total size are left for `index`.
  size_t max_bytes = size_t{4} << 20;
  /// New passages beyond this count are left for `embed_pending`. With 0, no model is loaded.
  size_t max_embedded_passages = 8;
  std::stop_token stop = {};
  /// For a long-lived process: keeps an inotify monitor in the collection, so that the next call
  /// with this option scans no directory unless a file has changed.
  bool monitor = false;
  /// Changed files beyond this count are left for `index`.
  size_t max_file_count = 1000;
  /// A PDF, Office or similar document is left for `index` if its extraction takes longer, or has
  /// not started within half of this time.
  std::chrono::milliseconds extraction_timeout = std::chrono::seconds(1);
};

struct RefreshReport {
  UpdateReport update;
  /// New, changed or deleted files that the collection does not reflect yet. Their hits have
  /// `is_stale` set.
  size_t backlog_file_count = 0;
  /// Passages that have no vector yet.
  size_t pending_passage_count = 0;
};

/// Stores documents, their passages and their vectors in one SQLite file. Any number of threads and
/// processes may use a collection concurrently. Searches run in parallel, also during a write, and
/// never observe a partially written document.
class GNOMON_API Collection {
 public:
  /// Opens the collection at `path`, or creates it if `options.create` is set. Migrates a file in
  /// an older format version.
  explicit Collection(const std::filesystem::path& path, const CollectionOptions& options = {});
  /// Returns whether `path` is a collection of any format version.
  static bool is_at(const std::filesystem::path& path);
  /// Deletes `path` if it is a collection that has no documents and is not open in any process.
  /// Returns whether it was deleted.
  static bool remove_if_empty(const std::filesystem::path& path);

  /// Synchronizes the collection with the files and directories in `paths`. The result equals that
  /// of a first run over `paths`, except that temporarily unreadable files keep their documents.
  /// Commits text and keywords first, and then embeds the text that has no vector yet. Both phases
  /// commit incrementally, so the next call resumes after any failure.
  UpdateReport index(const ListArgument<std::filesystem::path>& paths,
                     const UpdateOptions& options = {});
  /// Atomically adds or replaces `documents`. Ids must be non-empty and unique within the call, and
  /// ids and texts must be valid UTF-8.
  UpdateReport upsert(const ListArgument<Document>& documents, const UpdateOptions& options = {});
  /// As above, with one row of `vectors` for each document, which is stored as a single passage.
  /// Loads no model. In a collection that has one, `vectors` must come from that model.
  UpdateReport upsert(const ListArgument<Document>& documents, MatrixView vectors,
                      const UpdateOptions& options = {});
  /// Atomically replaces the metadata of upserted documents with the JSON objects in `metadata`.
  /// Rejects an unknown id, and a document from a file, whose metadata `index` would overwrite.
  void update_metadata(const ListArgument<std::string>& ids,
                       const ListArgument<std::string>& metadata);
  /// Atomically removes the documents that pass `filter`, and returns their number. Rejects a
  /// filter without a condition, and a `where` that is an empty object.
  size_t remove_matching(const DocumentFilter& filter);
  /// Removes the documents with `ids`, ignoring unknown ids. Returns the number removed.
  size_t remove(const ListArgument<std::string>& ids);

  /// Embeds the passages that have no vector yet, and returns their number. Commits incrementally,
  /// and does not block other writers while it embeds. Of `options`, only `stop` and `on_progress`
  /// apply; the latter reports passages. Adds those with new text to `report->embedded_passages`,
  /// which completes the report of an `index` call with `defer_embedding`.
  size_t embed_pending(const UpdateOptions& options = {}, UpdateReport* report = nullptr);
  /// Returns the number of passages that have no vector yet.
  size_t count_pending_passages() const;

  /// Runs `index` on the remembered sources. Prefer it to `index(get_status().sources)`: a source
  /// that is unavailable or unreadable is passed to `options.on_skip` instead of failing the call.
  UpdateReport index_sources(const UpdateOptions& options = {});
  /// As `index_sources`, with bounded work. Writes nothing if no file has changed. Only reports the
  /// backlog if the collection is read-only or another call is indexing it.
  RefreshReport refresh(const RefreshOptions& options = {});
  /// Runs `index_sources` now and whenever files change, and embeds pending passages in between.
  /// Passes the report of the first run, and of each that changes a document, to `on_update`.
  /// `options.on_progress` reports passages. Returns when `options.stop` is requested.
  void watch(const UpdateOptions& options,
             const std::function<void(const UpdateReport&)>& on_update = {});
  /// Removes the files at or below `paths`, and excludes them from later runs of `index` until they
  /// are passed to it explicitly. Returns the number of documents removed. Throws InvalidArgument
  /// for a path that the collection does not know.
  size_t remove_paths(const ListArgument<std::filesystem::path>& paths);
  /// As `remove`, but later runs of `index` skip each record until its id or text changes, or its
  /// file is passed to `remove_paths`.
  size_t remove_records(const ListArgument<std::string>& ids);
  CollectionStatus get_status() const;
  /// Returns the files that the last `index` run over each source skipped, with their causes.
  std::vector<SkippedFile> list_skipped_files() const;

  /// Returns std::nullopt for an unknown `id`.
  std::optional<Document> get(std::string_view id) const;
  /// Returns up to `options.k` passages, in rank order. Throws InvalidArgument for a blank `query`.
  std::vector<PassageHit> search(std::string_view query, const QueryOptions& options = {}) const;
  /// Returns one list of hits for each query, all from one snapshot. `vectors`, unless it is empty,
  /// has a row for each query and replaces its embedding. With `vectors` and no `queries`, the
  /// search is by vector alone.
  std::vector<std::vector<PassageHit>> search_batch(const TextList& queries,
                                                    MatrixView vectors = {},
                                                    const QueryOptions& options = {}) const;
  /// Returns the documents that pass the filter, in the byte order of their ids.
  std::vector<Document> list(const ListOptions& options = {}) const;
  /// Returns the number of documents that pass `filter`.
  size_t count(const DocumentFilter& filter = {}) const;
  /// Atomically writes each document as one line of JSON that `index` can read, with its vector if
  /// the caller supplied it. Returns the document count.
  size_t export_records(const std::filesystem::path& path) const;
  /// As `export_records`, but passes chunks of whole lines to `write`, during one read transaction.
  size_t stream_records(const std::function<void(std::string_view)>& write) const;
  /// Atomically writes a consistent copy to `path`, which must not exist. With `model`, the copy is
  /// embedded again. Only `options.stop` and `options.on_progress`, which reports documents, apply.
  void copy(const std::filesystem::path& path, const std::optional<CollectionModel>& model = {},
            const UpdateOptions& options = {}) const;
  /// Releases the files and the model, once the calls that are running have returned. It does not
  /// wait for them. Later calls on any copy of this object, except `close`, throw InvalidArgument.
  void close();
  /// Returns the document count.
  size_t size() const;
  Metric metric() const;
  /// Returns CollectionStatus::model in constant time. Loads no model.
  std::optional<std::string> get_model_name() const;
  /// Returns the collection's model with its prefixes, loading it on first use. A collection that
  /// is still undecided selects the default model. Throws InvalidArgument if the collection has no
  /// model, or if the model differs from the one that produced the stored vectors.
  Embedder embedder() const;

 private:
  struct GNOMON_PRIVATE State;
  std::shared_ptr<State> state_;
};

/// Returns the path of the collection in `directory`/.gnomon, and creates that directory if needed.
/// Such a collection indexes only paths inside `directory`: `index` rejects any other.
GNOMON_API std::filesystem::path create_project_directory(const std::filesystem::path& directory);
/// Returns the collection in the nearest .gnomon directory at or above `directory`. Both functions
/// throw FileError if .gnomon belongs to another user, or is or contains a symbolic link.
GNOMON_API std::optional<std::filesystem::path> find_project_collection(
    const std::filesystem::path& directory);

/// Returns the indices of the JSON objects in `metadata` that match `where`, a filter in the syntax
/// of `QueryOptions::where`. Its result can restrict the search of an Index.
GNOMON_API std::vector<RowId> select_metadata(const std::string& where,
                                              std::span<const std::string_view> metadata);

}  // namespace gnomon
