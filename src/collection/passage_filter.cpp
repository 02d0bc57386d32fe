#include "collection/passage_filter.h"

#include "collection/metadata_values.h"
#include "collection/passage_terms.h"
#include "collection/path_set.h"
#include "collection/project_directory.h"
#include "core/errors.h"

namespace gnomon::collection {
namespace {

/// The field whose value is the stored path of a document's file. No metadata field is empty.
const std::string kPathField;
/// A field's index is reloaded when more documents than this have changed.
constexpr int64_t kMaxChangedDocumentCount = 1024;
constexpr size_t kValuesPerCancellationCheck = 4096;

/// Calls `visit(value, keys)` for each stored value of `field` in `range`, in ascending order.
template <class Visit>
void scan_values(const ReadContext& context, const std::string& field, const ValueRange& range,
                 const Visit& visit) {
  sqlite::Database& database = context.connection.database();
  auto rows =
      field == kPathField
          ? database.query(
                "SELECT path, documents.key, passage_count FROM files "
                "CROSS JOIN documents ON file = files.key WHERE path >= ? AND path < ? "
                "ORDER BY path",
                {range.lower, range.upper})
          : database.query(
                "SELECT value, document, passage_count FROM metadata_values "
                "WHERE field = ? AND value >= ? AND value < ? ORDER BY value, document",
                {sqlite::Blob{field}, sqlite::Blob{range.lower}, sqlite::Blob{range.upper}});
  for (size_t row_count = 0; rows.next(); ++row_count) {
    if (row_count % kValuesPerCancellationCheck == 0) check_cancellation(context.stop);
    visit(rows.get_bytes(0), get_document_keys(rows.get_integer(1), rows.get_integer(2)));
  }
}

ValueIndex load_value_index(const ReadContext& context, const std::string& field) {
  ValueIndex index;
  scan_values(context, field, {"", "\xFF"},
              [&](std::string_view value, KeyRange keys) { index.append(value, keys); });
  index.build_prefix_sets(context.snapshot.commit.next_key);
  return index;
}

FieldView create_field_view(const ReadContext& context, const std::string& field) {
  sqlite::Database& database = context.connection.database();
  const auto cached_index = context.snapshot.value_indexes->get(field);
  const auto get_base = [&] {
    return cached_index->get(context.snapshot.commit.generation, context.stop,
                             [&] { return load_value_index(context, field); });
  };
  FieldView view{get_base(), {}, {}};
  if (database.run("SELECT 1 FROM documents WHERE generation > ? LIMIT 1 OFFSET ?",
                   {view.base->generation, kMaxChangedDocumentCount})) {
    cached_index->invalidate(view.base);
    view.base = get_base();
  }
  std::vector<ValueIndex::Entry> entries;
  for (auto rows = database.query("SELECT documents.key, passage_count, path, metadata "
                                  "FROM documents INDEXED BY documents_by_generation "
                                  "LEFT JOIN files ON file = files.key WHERE generation > ?",
                                  {view.base->generation});
       rows.next();) {
    const KeyRange keys = get_document_keys(rows.get_integer(0), rows.get_integer(1));
    view.changed_keys.push_back(keys);
    if (field == kPathField) {
      if (!rows.is_null(2)) entries.push_back({std::string(rows.get_bytes(2)), keys});
      continue;
    }
    for (MetadataValue& value : flatten_metadata(rows.get_bytes(3))) {
      if (value.field == field) entries.push_back({std::move(value.value), keys});
    }
  }
  view.changed_values = ValueIndex(std::move(entries));
  return view;
}

KeySet find_keys_in_memory(const ReadContext& context, const std::string& field,
                           std::span<const ValueRange> ranges) {
  check_cancellation(context.stop);
  const Commit& commit = context.snapshot.commit;
  const auto entry = context.snapshot.field_views.get(field)->get(
      commit.generation, context.stop, [&] { return create_field_view(context, field); });
  const FieldView& view = entry->value;
  KeySet keys(commit.next_key);
  view.base->value.find_keys(ranges, keys);
  for (const KeyRange changed_keys : view.changed_keys) keys.erase(changed_keys);
  view.changed_values.find_keys(ranges, keys);
  return keys;
}

/// The first search that uses a field reads only the matching values from the database, so that a
/// process with one search does not load the whole field.
class KeyFinder {
 public:
  explicit KeyFinder(const ReadContext& context) : context_(context) {}

  KeySet find_keys(const std::string& field, std::span<const ValueRange> ranges) {
    // Each scan may read the whole field.
    constexpr size_t kMaxScansPerField = 2;
    if (context_.snapshot.value_indexes->insert(field)) scan_counts_.emplace(field, 0);
    const auto scan_count = scan_counts_.find(field);
    if (scan_count == scan_counts_.end() || ++scan_count->second > kMaxScansPerField)
      return find_keys_in_memory(context_, field, ranges);
    KeySet keys(context_.snapshot.commit.next_key);
    for (const ValueRange& range : ranges) {
      scan_values(context_, field, range, [&](std::string_view /*value*/, KeyRange document_keys) {
        keys.insert(document_keys);
      });
    }
    return keys;
  }

 private:
  const ReadContext& context_;
  std::map<std::string, size_t> scan_counts_;
};

/// Returns the sources, and the directory of a project. A glob is relative to the outermost.
PathSet read_glob_roots(Connection& connection) {
  const PathCodec& codec = connection.get_path_codec();
  PathSet roots;
  if (find_project_directory(connection.file().path())) roots.insert(codec.base_directory());
  for (auto rows = connection.database().query("SELECT path FROM sources"); rows.next();)
    roots.insert(codec.decode_string(rows.get_bytes(0)));
  return roots;
}

}  // namespace

PassageFilter::PassageFilter(const DocumentFilter& filter)
    : where_(filter.where),
      under_(filter.under.paths),
      has_include_globs_(!filter.include.empty()) {
  if (has_include_globs_ || !filter.exclude.empty()) globs_.emplace(filter.include, filter.exclude);
  if (!under_) return;
  try {
    for (std::filesystem::path& path : *under_) path = resolve_path(path);
    std::ranges::sort(*under_);
    under_->erase(std::ranges::unique(*under_).begin(), under_->end());
  } catch (const Error& error) {
    throw InvalidArgument(std::string("under: ") + error.what());
  }
}

KeySet PassageFilter::evaluate_globs(const ReadContext& context) const {
  sqlite::Database& database = context.connection.database();
  const PathCodec& codec = context.connection.get_path_codec();
  // Upserted documents pass only without `include`, so then this collects the files that fail.
  KeySet keys(context.snapshot.commit.next_key);
  if (has_include_globs_ && context.snapshot.commit.document_count > 0 &&
      !database.run("SELECT 1 FROM files")) {
    throw_error<InvalidArgument>(
        "include selects files by their paths, but the collection has only upserted documents");
  }
  const PathSet roots = read_glob_roots(context.connection);
  for (auto files = database.query("SELECT key, path FROM files"); files.next();) {
    check_cancellation(context.stop);
    const std::string path = codec.decode_string(files.get_bytes(1));
    std::string_view relative_path = get_path_in_source(path, find_outermost(roots, path));
    if (relative_path.starts_with('/')) relative_path.remove_prefix(1);
    if (globs_->matches(relative_path) != has_include_globs_) continue;
    for (auto rows = database.query("SELECT key, passage_count FROM documents WHERE file = ?",
                                    {files.get_integer(0)});
         rows.next();) {
      keys.insert(get_document_keys(rows.get_integer(0), rows.get_integer(1)));
    }
  }
  if (!has_include_globs_) keys.invert();
  return keys;
}

std::optional<KeySet> PassageFilter::evaluate(const ReadContext& context) const {
  if (!has_conditions()) return std::nullopt;
  KeyFinder finder(context);
  KeySet keys = where_.evaluate(context.snapshot.commit.next_key,
                                [&](const std::string& field, std::span<const ValueRange> ranges) {
                                  return finder.find_keys(field, ranges);
                                });
  if (globs_) keys.intersect(evaluate_globs(context));
  if (!under_) return keys;
  std::vector<ValueRange> ranges;
  for (const std::filesystem::path& path : *under_) {
    std::ranges::move(context.connection.get_path_codec().get_subtree_ranges(path),
                      std::back_inserter(ranges));
  }
  keys.intersect(finder.find_keys(kPathField, ranges));
  return keys;
}

}  // namespace gnomon::collection
