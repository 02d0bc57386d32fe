#include "collection/passage_terms.h"

#include <array>

#include "core/parallel.h"

namespace gnomon::collection {
namespace {

constexpr size_t kMaxPathComponentCount = 3;
constexpr size_t kPassagesPerAnalysisChunk = 2048;
constexpr size_t kPassagesPerAnalysisTask = 128;
/// Each thread fills the cache of its own analyzer, and reading the rows is serial.
constexpr size_t kMaxAnalysisThreadCount = 4;

struct PassageFields {
  RowId key;
  /// The path, the heading and the text.
  std::array<std::string, 3> fields;
  std::vector<keywords::Term> terms;

  void extract_terms(keywords::Analyzer& analyzer) {
    terms.clear();
    for (const std::string& field : fields) {
      const std::vector<keywords::Term>& field_terms = analyzer.extract_terms(field);
      terms.insert(terms.end(), field_terms.begin(), field_terms.end());
    }
  }
};

std::string_view get_searchable_path(std::string_view path, std::string_view source) {
  path = get_path_in_source(path, source);
  size_t offset = path.size();
  for (size_t count = 0; count < kMaxPathComponentCount && offset > 0; ++count) {
    offset = path.rfind('/', offset - 1);
    if (offset == path.npos) return path;
  }
  return path.substr(offset);
}

}  // namespace

std::string_view get_path_in_source(std::string_view path, std::string_view source) {
  if (path.empty()) return path;
  if (source.empty() || !is_within(path, source) || path == source)
    return path.substr(path.rfind('/') + 1);
  return path.substr(source.size());
}

void read_passage_terms(Connection& connection, KeyRange keys,
                        FunctionRef<void(RowId key, std::span<const keywords::Term>)> visit,
                        size_t thread_count) {
  sqlite::Database& database = connection.database();
  // Without files, the join would read every document for nothing.
  const bool has_files = database.run("SELECT 1 FROM files").has_value();
  std::array<std::optional<keywords::Analyzer>, kMaxAnalysisThreadCount> analyzers;
  const auto get_analyzer = [&](size_t worker) -> keywords::Analyzer& {
    if (worker == 0) return connection.get_analyzer();
    return analyzers[worker] ? *analyzers[worker] : analyzers[worker].emplace();
  };
  // Its elements keep their capacity from one chunk to the next.
  std::vector<PassageFields> chunk;
  size_t row_count = 0;
  const auto visit_chunk = [&] {
    parallel_for_blocks(row_count, kPassagesPerAnalysisTask,
                        std::min(thread_count, kMaxAnalysisThreadCount),
                        [&](IndexRange block, size_t worker) {
                          for (size_t row = block.begin; row < block.end; ++row)
                            chunk[row].extract_terms(get_analyzer(worker));
                        });
    for (const PassageFields& passage : std::span(chunk).first(std::exchange(row_count, 0)))
      visit(passage.key, passage.terms);
  };
  for (auto rows = database.query(
           has_files ? "SELECT passages.key, passages.text, heading, files.path, sources.path "
                       "FROM passages LEFT JOIN documents ON documents.key = document "
                       "LEFT JOIN files ON files.key = file AND line IS NULL "
                       "LEFT JOIN sources ON sources.key = source "
                       "WHERE passages.key >= ? AND passages.key < ? ORDER BY passages.key"
                     : "SELECT key, text, heading, NULL, NULL FROM passages "
                       "WHERE key >= ? AND key < ? ORDER BY key",
           {keys.first, keys.end});
       rows.next();) {
    if (row_count == chunk.size()) chunk.emplace_back();
    PassageFields& passage = chunk[row_count++];
    passage.key = rows.get_integer(0);
    passage.fields[0] = get_searchable_path(rows.get_bytes(3), rows.get_bytes(4));
    passage.fields[1] = rows.get_bytes(2);
    passage.fields[2] = rows.get_bytes(1);
    if (row_count == kPassagesPerAnalysisChunk) visit_chunk();
  }
  visit_chunk();
}

}  // namespace gnomon::collection
