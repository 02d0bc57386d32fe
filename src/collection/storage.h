#pragma once

#include <atomic>
#include <memory>

#include "collection/collection_embedder.h"
#include "collection/source_updater.h"
#include "collection/temporary_directory.h"
#include "collection/vector_search.h"
#include "collection/write_session.h"
#include "core/fork.h"

namespace gnomon::collection {

class Writer;

/// An open collection: its connections, its model and its caches. No transaction runs the model or
/// a caller's callback, so locks are held briefly, and a callback may use the collection.
class Storage {
 public:
  /// Opens the collection, and creates or migrates it where needed.
  Storage(const std::filesystem::path& path, const CollectionOptions& options);
  Storage(const Storage&) = delete;
  ~Storage();

  /// Marks a call as running. A child forked during it discards the caches and the model.
  class CallGuard {
   public:
    explicit CallGuard(Storage& storage) : count_(storage.caches_->running_call_count) { ++count_; }
    CallGuard(const CallGuard&) = delete;
    ~CallGuard() { --count_; }

   private:
    std::atomic<size_t>& count_;
  };

  /// Each runs `operation` in one transaction.
  void read(FunctionRef<void(Connection&)> operation);
  void read_snapshot(const std::stop_token& stop, FunctionRef<void(const ReadContext&)> operation);
  Commit write(const LockOptions& options, FunctionRef<void(Writer&)> operation);
  /// Returns the snapshot of the commit that `writer` started from. Call it before any change.
  std::shared_ptr<const Snapshot> get_snapshot(Writer& writer);

  /// If `model()` is undecided, checks whether another writer has decided it since.
  void update_model();
  /// Gives an undecided collection the model in the options, or else the default one. Throws if the
  /// collection has no model.
  void bind_model();
  /// Gives an undecided collection vectors of `dimension`, and no model.
  void bind_dimension(size_t dimension);

  /// Whether `path` is the database file or one of its side files.
  bool owns_file(const std::filesystem::path& path) const;
  void check_writable() const;
  bool is_temporary_copy() const { return temporary_copy_ != nullptr; }

  const std::filesystem::path& path() const { return path_; }
  const CollectionOptions& options() const { return options_; }
  size_t thread_count() const { return thread_count_; }
  const CollectionEmbedder& model() const { return vector_space_.load()->model; }
  VectorSearcher& vector_searcher() { return *vector_space_.load()->searcher; }
  RefreshCache& refresh_cache() { return caches_->refresh; }

 private:
  struct Caches {
    std::atomic<size_t> running_call_count = 0;
    SnapshotCache snapshots;
    RefreshCache refresh;
  };
  struct VectorSpace {
    explicit VectorSpace(const CollectionOptions& options) : model(options) {}
    CollectionEmbedder model;
    std::unique_ptr<VectorSearcher> searcher;
  };

  void create_collection();
  void create_searcher(VectorSpace& space) const;
  /// Runs `write_settings` in a write transaction, and returns true, if the collection is
  /// undecided.
  bool decide_settings(FunctionRef<void(sqlite::Database&)> write_settings);
  /// Replaces the undecided initial space with `space`, or a new one, if `database` is decided.
  void adopt_settings(sqlite::Database& database, std::unique_ptr<VectorSpace> space = nullptr);
  void migrate_collection();
  void reclaim_free_pages();
  void remove_files_left_by_crash();
  void remove_unused_files(WriteSession& session);
  void repair_vector_files();
  void reset_after_fork();

  /// Holds the files of kTemporaryCollectionPath.
  std::unique_ptr<TemporaryDirectory> private_directory_;
  std::filesystem::path path_;
  CollectionOptions options_;
  size_t thread_count_;
  VectorSpace initial_space_;
  /// Set at most once, if `initial_space_` is undecided.
  std::unique_ptr<VectorSpace> decided_space_;
  std::atomic<VectorSpace*> vector_space_ = &initial_space_;
  /// Set for a read-only file of an earlier format version. `pool_` then opens the migrated copy.
  std::unique_ptr<TemporaryDirectory> temporary_copy_;
  std::unique_ptr<ConnectionPool> pool_;
  std::unique_ptr<Caches> caches_;
  /// A hash of the directory's mtime and the segment names at the last `remove_unused_files`.
  std::atomic<uint64_t> cleaned_state_hash_ = 0;
  std::optional<ForkHandler> fork_handler_;
};

}  // namespace gnomon::collection
