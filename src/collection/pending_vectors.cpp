#include "collection/pending_vectors.h"

#include <algorithm>

#include "collection/commit_schedule.h"
#include "collection/passage_vectors.h"

namespace gnomon::collection {
namespace {

constexpr size_t kMaxPendingBatchSize = size_t{1} << 14;
/// The byte at this offset plus a passage's key is locked while a call embeds that passage. The
/// ranges of FairLock are below it.
constexpr off_t kClaimLockOffset = off_t{4} << 60;

struct PendingPassage {
  RowId key;
  int64_t text_hash;
  EmbeddedPassage content;
};

class EmbeddingRun {
 public:
  EmbeddingRun(Storage& storage, const std::stop_token& stop, const Progress& on_progress,
               size_t max_count)
      : storage_(storage), stop_(stop), on_progress_(on_progress), max_count_(max_count) {}

  EmbeddingCounts run() {
    storage_.update_model();
    if (storage_.model().is_undecided()) return {};
    // Concurrent calls divide the passages through locks. The second pass ignores the locks, since
    // their owner may be suspended, or be waiting for a progress callback that made this call.
    for (bool has_more = max_count_ == kNoLimit; has_more;) {
      const LockableFile claims(storage_.path());
      has_more = embed_batch(&claims);
    }
    next_key_ = 0;
    while (embed_batch(nullptr)) continue;
    if (total_count_ > 0) report_progress(total_count_);
    return counts_;
  }

 private:
  /// Returns false if no passage was left. Skips those that it cannot lock in `claims`.
  bool embed_batch(const LockableFile* claims) {
    const Clock::time_point batch_start_time = Clock::now();
    std::vector<PendingPassage> batch;
    storage_.read([&](Connection& connection) {
      update_progress_range(connection.database());
      batch = read_batch(connection.database(), claims);
    });
    if (batch.empty()) return false;
    storage_.check_writable();
    report_progress(completed_count_);
    const size_t embedded_count = embed_passages(batch);
    commit_vectors(batch);
    counts_.embedded_count += embedded_count;
    counts_.reused_count += batch.size() - embedded_count;
    completed_count_ += batch.size();
    if (Clock::now() - batch_start_time < kCommitInterval)
      batch_text_size_ = std::min(2 * batch_text_size_, kMaxCommitTextSize);
    return true;
  }

  size_t get_remaining_limit() const {
    return max_count_ - counts_.embedded_count - counts_.reused_count;
  }

  /// Other writers may add, remove or embed pending passages between batches.
  void update_progress_range(sqlite::Database& database) {
    const size_t pending_count = std::min(count_pending_passages(database), get_remaining_limit());
    total_count_ = std::max(total_count_, completed_count_ + pending_count);
    completed_count_ = total_count_ - pending_count;
  }

  /// Without a limit, keys ascend, so that SQLite appends the vectors and fills its pages.
  std::vector<PendingPassage> read_batch(sqlite::Database& database, const LockableFile* claims) {
    std::vector<PendingPassage> batch;
    size_t text_size = 0;
    auto rows = database.query(
        max_count_ == kNoLimit
            ? "SELECT key, text_hash, text, first_line, last_line, page, heading "
              "FROM pending_passages CROSS JOIN passages USING (key) WHERE key >= ? ORDER BY key"
            : "SELECT key, text_hash, text, first_line, last_line, page, heading "
              "FROM pending_passages CROSS JOIN passages USING (key) WHERE key >= ? "
              "ORDER BY key DESC",
        {next_key_});
    while (batch.size() < std::min(kMaxPendingBatchSize, get_remaining_limit()) &&
           text_size < batch_text_size_ && rows.next()) {
      const RowId key = rows.get_integer(0);
      if (claims != nullptr) {
        next_key_ = key + 1;
        if (!claims->try_lock({kClaimLockOffset + key}, LockableFile::LockKind::kExclusive))
          continue;
      }
      EmbeddedPassage content{read_passage(rows, 2), {}};
      content.vector =
          find_stored_vector(database, content.passage, storage_.model().vector_format().dimension);
      if (content.vector.empty()) text_size += content.passage.text.size();
      batch.push_back({key, rows.get_integer(1), std::move(content)});
    }
    return batch;
  }

  /// Embeds the passages that have no vector, and returns their count.
  size_t embed_passages(std::span<PendingPassage> batch) const {
    std::vector<EmbeddedPassage*> passages;
    for (PendingPassage& pending : batch) {
      if (pending.content.vector.empty()) passages.push_back(&pending.content);
    }
    compute_passage_vectors(storage_.model(), passages, stop_,
                            [&](size_t embedded_count, size_t /*total_count*/) {
                              report_progress(completed_count_ + embedded_count);
                            });
    return passages.size();
  }

  void commit_vectors(std::span<const PendingPassage> batch) {
    // A call with a limit serves a search, which must not wait for minutes.
    const Clock::duration timeout = max_count_ == kNoLimit
                                        ? get_commit_timeout(storage_.options(), start_time_)
                                        : storage_.options().wait;
    storage_.write({timeout, stop_}, [&](Writer& writer) {
      for (const auto& [key, text_hash, content] : batch)
        writer.complete_passage(key, text_hash, content.vector);
    });
  }

  void report_progress(size_t count) const {
    check_cancellation(stop_);
    if (on_progress_) on_progress_(count, total_count_);
  }

  Storage& storage_;
  const std::stop_token& stop_;
  const Progress& on_progress_;
  size_t max_count_;
  Clock::time_point start_time_ = Clock::now();
  EmbeddingCounts counts_;
  /// The first pass has visited the keys below it.
  RowId next_key_ = 0;
  /// Adapts to the model's speed, to commit about once per kCommitInterval.
  size_t batch_text_size_ = kMinCommitTextSize;
  size_t completed_count_ = 0;
  size_t total_count_ = 0;
};

}  // namespace

EmbeddingCounts embed_all_pending_passages(Storage& storage, const std::stop_token& stop,
                                           const Progress& on_progress) {
  if (count_pending_passages(storage) == 0) return {};
  return EmbeddingRun(storage, stop, on_progress, kNoLimit).run();
}

size_t embed_pending_passages(Storage& storage, const UpdateOptions& options, size_t max_count) {
  const auto [embedded_count, reused_count] =
      EmbeddingRun(storage, options.stop, options.on_progress, max_count).run();
  return embedded_count + reused_count;
}

size_t count_pending_passages(sqlite::Database& database) {
  // SQLite counts by pages, and each has about 400 of these rows.
  return *database.run("SELECT count(*) FROM pending_passages");
}

size_t count_pending_passages(Storage& storage) {
  size_t count = 0;
  storage.read(
      [&](Connection& connection) { count = count_pending_passages(connection.database()); });
  return count;
}

size_t get_pending_text_size(Storage& storage) {
  size_t size = 0;
  storage.read([&](Connection& connection) {
    size = connection.database()
               .run(
                   "SELECT sum(length(CAST(text AS BLOB))) "
                   "FROM pending_passages CROSS JOIN passages USING (key)")
               .value_or(0);
  });
  return size;
}

}  // namespace gnomon::collection
