#include "collection/storage.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "collection/database_backup.h"
#include "collection/migration.h"
#include "collection/writer.h"
#include "core/bytes.h"
#include "core/errors.h"
#include "core/files.h"
#include "core/parallel.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

/// Another process may be migrating the collection.
constexpr std::chrono::minutes kMinMigrationTimeout{10};

constexpr std::string_view kTemporaryFileName = "collection.db";

std::unique_ptr<TemporaryDirectory> create_private_directory(const fs::path& path, bool create) {
  if (path != kTemporaryCollectionPath) return nullptr;
  if (!create) {
    throw_error<InvalidArgument>(
        "{} is always a new collection, and cannot be opened as an existing one",
        kTemporaryCollectionPath);
  }
  return std::make_unique<TemporaryDirectory>();
}

fs::path canonicalize_path(const fs::path& path, bool may_be_missing) {
  if (path.empty()) throw_error<InvalidArgument>("the collection's path is empty");
  std::error_code error;
  fs::path canonical_path =
      may_be_missing ? fs::weakly_canonical(fs::absolute(path), error) : fs::canonical(path, error);
  if (error) throw_file_error("open", path, error);
  return canonical_path;
}

void run_read_transaction(Connection& connection, FunctionRef<void()> operation) {
  const sqlite::RollbackGuard guard(connection.database());
  connection.database().run("BEGIN");
  operation();
  connection.database().run("COMMIT");
}

/// The file may have been replaced since the collection was opened.
void validate_format(Connection& connection) {
  if (connection.is_validated) return;
  if (const int64_t version = read_format_version(connection.database());
      version != kFormatVersion) {
    throw_error<FormatError>("{} was replaced by a file with format version {}; open it again",
                             connection.file().path().native(), version);
  }
  connection.is_validated = true;
}

}  // namespace

Storage::Storage(const fs::path& path, const CollectionOptions& options)
    : private_directory_(create_private_directory(path, options.create)),
      path_(private_directory_ ? private_directory_->path() / kTemporaryFileName
                               : canonicalize_path(path, options.create)),
      options_(options),
      thread_count_(resolve_thread_count(options.threads)),
      initial_space_(options),
      pool_(std::make_unique<ConnectionPool>(path_)) {
  search::ivf::validate_recall(options.recall);
  // Longer timeouts would overflow the clock.
  options_.wait = std::min<std::chrono::milliseconds>(options.wait, std::chrono::years(1));
  const bool has_model_options = options.model != CollectionModel();
  // A model that does not load must leave no file behind.
  if (has_model_options && !is_file(path_)) initial_space_.model.load_initial_model();
  const bool may_have_crashed = is_file(add_suffix(path_, kWalSuffix));
  int64_t version = 0;
  {
    const auto connection = pool_->acquire(options.create);
    run_read_transaction(*connection,
                         [&] { version = read_format_version(connection->database()); });
  }
  if (version == 0) create_collection();
  initial_space_.model.read_settings(pool_->acquire()->database());
  if (read_format_version(pool_->acquire()->database()) < kFormatVersion) migrate_collection();
  reclaim_free_pages();
  if (may_have_crashed) remove_files_left_by_crash();
  caches_ = std::make_unique<Caches>();
  create_searcher(initial_space_);
  if (has_model_options) bind_model();
  fork_handler_.emplace([this] { reset_after_fork(); });
}

Storage::~Storage() = default;

void Storage::create_collection() {
  if (!options_.create) throw_error<FormatError>("{} is empty, not a collection", path_.native());
  const bool has_model_options = options_.model != CollectionModel();
  if (has_model_options) initial_space_.model.load_initial_model();
  WriteSession session(*pool_, {options_.wait});
  sqlite::Database& database = session.connection().database();
  if (read_format_version(database) != 0) return;
  session.run_script("PRAGMA page_size = 8192; PRAGMA auto_vacuum = FULL");
  session.run_transaction([&] {
    if (read_format_version(database) != 0) return;
    create_tables(database);
    has_model_options ? model().write_settings(database)
                      : model().write_format_settings(database, std::nullopt);
  });
}

void Storage::create_searcher(VectorSpace& space) const {
  space.searcher = std::make_unique<VectorSearcher>(space.model.vector_format(), options_.device,
                                                    thread_count_, options_.recall);
}

void Storage::adopt_settings(sqlite::Database& database, std::unique_ptr<VectorSpace> space) {
  if (!model().is_undecided() || CollectionEmbedder::is_undecided(database)) return;
  if (!space) space = std::make_unique<VectorSpace>(options_);
  space->model.read_settings(database);
  create_searcher(*space);
  if (VectorSpace* expected = &initial_space_;
      vector_space_.compare_exchange_strong(expected, space.get()))
    decided_space_ = std::move(space);
}

void Storage::update_model() {
  if (model().is_undecided())
    read([&](Connection& connection) { adopt_settings(connection.database()); });
}

bool Storage::decide_settings(FunctionRef<void(sqlite::Database&)> write_settings) {
  bool is_undecided = false;
  write({options_.wait}, [&](Writer& writer) {
    is_undecided = CollectionEmbedder::is_undecided(writer.database());
    if (is_undecided) write_settings(writer.database());
  });
  return is_undecided;
}

void Storage::bind_model() {
  if (model().is_undecided()) {
    auto space = std::make_unique<VectorSpace>(options_);
    space->model.load_initial_model();
    // If another writer was first, `write` has adopted its settings.
    if (decide_settings([&](sqlite::Database& database) { space->model.write_settings(database); }))
      adopt_settings(pool_->acquire()->database(), std::move(space));
  }
  model().check_has_model();
}

void Storage::bind_dimension(size_t dimension) {
  if (!model().is_undecided()) return;
  decide_settings(
      [&](sqlite::Database& database) { model().write_format_settings(database, dimension); });
  update_model();
}

void Storage::migrate_collection() {
  const fs::path base_directory = pool_->acquire()->get_path_codec().base_directory();
  if (!pool_->acquire()->file().is_writable()) {
    temporary_copy_ = std::make_unique<TemporaryDirectory>();
    const fs::path copy_path = temporary_copy_->path() / kTemporaryFileName;
    back_up_database(pool_->acquire()->database(), copy_path, {});
    pool_ = std::make_unique<ConnectionPool>(copy_path);
  }
  WriteSession session(*pool_, {std::max<Clock::duration>(options_.wait, kMinMigrationTimeout)});
  session.run_transaction([&] {
    sqlite::Database& database = session.connection().database();
    const int64_t version = read_format_version(database);
    if (temporary_copy_)
      PathCodec::pin_base_directory(database, temporary_copy_->path(), base_directory);
    if (version == 1)
      migrate_version_1(session.connection(), model().vector_format(), thread_count_);
    if (version == 2) migrate_version_2(database);
  });
  remove_unused_files(session);
}

/// The second step of a migration. It is atomic too, and optional until the disk has space.
void Storage::reclaim_free_pages() try {
  if (temporary_copy_ || pool_->acquire()->database().run("PRAGMA auto_vacuum") != 0) return;
  WriteSession session(*pool_, LockOptions{});
  if (session.connection().database().run("PRAGMA auto_vacuum") == 0) session.vacuum();
} catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the next open retries.
}

/// A writer that is killed after its commit leaves the vector files that it has replaced, which
/// hold the deleted vectors.
void Storage::remove_files_left_by_crash() try {
  WriteSession session(*pool_, LockOptions{});
  remove_unused_files(session);
} catch (const FileError&) {  // NOLINT(bugprone-empty-catch): a running writer removes them.
}

/// SQLite's connections are unusable in a child, and closing them would act on the parent's files.
void Storage::reset_after_fork() {
  pool_ = std::make_unique<ConnectionPool>(pool_.release()->path());
  if (caches_->running_call_count == 0) return;
  std::ignore = caches_.release();
  caches_ = std::make_unique<Caches>();
  VectorSpace& space = *vector_space_;
  std::ignore = space.searcher.release();
  create_searcher(space);
  space.model.abandon_model();
}

void Storage::read(FunctionRef<void(Connection&)> operation) {
  bool needs_checkpoint = false;
  {
    const auto connection = pool_->acquire();
    validate_format(*connection);
    run_read_transaction(*connection, [&] { operation(*connection); });
    needs_checkpoint = connection->file().is_writable() && !is_wal_empty(connection->file());
  }
  try {
    // A crash or another program's reader may have kept a writer from doing so.
    if (needs_checkpoint) WriteSession::try_checkpoint(*pool_);
  } catch (const FileError&) {  // NOLINT(bugprone-empty-catch): the next writer does it.
  }
}

void Storage::read_snapshot(const std::stop_token& stop,
                            FunctionRef<void(const ReadContext&)> operation) {
  // A model that another thread decides later would not match this transaction.
  const CollectionEmbedder& expected_model = model();
  read([&](Connection& connection) {
    sqlite::Database& database = connection.database();
    const auto snapshot =
        caches_->snapshots.get_snapshot(database, [&] { expected_model.check_settings(database); });
    operation({connection, *snapshot, stop});
  });
  repair_vector_files();
}

std::shared_ptr<const Snapshot> Storage::get_snapshot(Writer& writer) {
  // `write` has checked the settings.
  return caches_->snapshots.get_snapshot(writer.database(), [] {});
}

void Storage::repair_vector_files() try {
  const std::vector<SegmentRecord> records = vector_searcher().take_invalid_segments();
  if (records.empty()) return;
  write({}, [&](Writer& writer) {
    for (const SegmentRecord& record : records) writer.segment_writer().repair_vector_file(record);
  });
} catch (const FileError&) {  // NOLINT(bugprone-empty-catch): searches are correct without them.
}

void Storage::check_writable() const {
  if (temporary_copy_)
    throw_file_error("write", path_, std::make_error_code(std::errc::permission_denied));
}

Commit Storage::write(const LockOptions& options, FunctionRef<void(Writer&)> operation) {
  check_writable();
  WriteSession session(*pool_, options);
  Connection& connection = session.connection();
  validate_format(connection);
  remove_unused_files(session);
  Commit commit;
  try {
    session.run_transaction([&] {
      adopt_settings(connection.database());
      model().check_settings(connection.database());
      Writer writer(connection, model().vector_format(), thread_count_, options.stop);
      operation(writer);
      model().complete_settings(connection.database());
      commit = writer.finish();
    });
  } catch (...) {
    remove_unused_files(session);
    throw;
  }
  remove_unused_files(session);
  return commit;
}

/// Files become unused when segments are rewritten, after a crash, and when a backup is restored.
/// The directory may be large, so it is listed only if it or the list of segments has changed.
void Storage::remove_unused_files(WriteSession& session) {
  sqlite::Database& database = session.connection().database();
  std::set<std::string> used_names;
  for (const SegmentRecord& record : read_segments(database)) used_names.insert(record.vector_file);
  std::error_code ignored;
  const fs::path directory = database.path().parent_path();
  const uint64_t state_hash =
      hash_bytes(fmt::format("{}", fmt::join(used_names, "")),
                 fs::last_write_time(directory, ignored).time_since_epoch().count());
  if (cleaned_state_hash_.exchange(state_hash) == state_hash) return;
  for (fs::directory_iterator entry(directory, ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    const auto file = parse_vector_file_path(entry->path());
    if (!file) continue;
    // A collection that was renamed leaves its vector files under the previous name.
    const bool is_unused = file->database_path == database.path()
                               ? !used_names.contains(file->name)
                               : used_names.contains(file->name) && !is_file(file->database_path);
    if (is_unused) fs::remove(entry->path(), ignored);
  }
}

bool Storage::owns_file(const fs::path& path) const {
  if (!path.native().starts_with(path_.native())) return false;
  const std::string_view suffix = std::string_view(path.native()).substr(path_.native().size());
  const auto vector_file = parse_vector_file_path(path);
  return suffix.empty() || std::ranges::count(kSideFileSuffixes, suffix) > 0 ||
         (vector_file && vector_file->database_path == path_);
}

}  // namespace gnomon::collection
