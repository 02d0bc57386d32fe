#include "collection/segments.h"

#include <cstring>

#include "collection/passage_terms.h"
#include "core/cancellation.h"
#include "core/errors.h"
#include "search/io/index_file.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kVectorFileInfix = "-vectors-";
constexpr size_t kVectorFileNameSize = 16;
constexpr RowId kPostingsKeysPerSegment = 4096;
constexpr size_t kPassagesPerCancellationCheck = 1024;

/// The name is read from the database, and must not lead to another path.
bool is_vector_file_name(std::string_view name) {
  return name.size() == kVectorFileNameSize &&
         name.find_first_not_of("0123456789abcdef") == name.npos;
}

template <class Parse>
auto read_postings_row(sqlite::Database& database, RowId key, const Parse& parse) {
  auto row = database.query("SELECT data FROM postings WHERE key = ?", {key});
  const std::string_view data = row.next() ? row.get_bytes(0) : "";
  try {
    return parse(data);
  } catch (const FormatError& error) {
    throw_error<FormatError>("{} is corrupt: {}", database.path().native(), error.what());
  }
}

void check_segment_row_count(const sqlite::Database& database, KeyRange keys, size_t row_count) {
  if (row_count <= kMaxSegmentRowCount) return;
  throw_error<FormatError>("{} is corrupt: the segment at key {} has more than {} passages",
                           database.path().native(), keys.first, kMaxSegmentRowCount);
}

}  // namespace

std::vector<SegmentRecord> read_segments(sqlite::Database& database) {
  std::vector<SegmentRecord> records;
  for (auto rows = database.query("SELECT * FROM segments ORDER BY first_key"); rows.next();) {
    records.push_back({{rows.get_integer(0), rows.get_integer(1)},
                       rows.get_integer(2),
                       rows.get_integer(3),
                       std::string(rows.get_bytes(4)),
                       std::string(rows.get_bytes(5)),
                       rows.get_integer(6)});
    if (!is_vector_file_name(records.back().vector_file)) {
      throw_error<FormatError>("{} is corrupt: vector_file is {:?}; expected {} hexadecimal digits",
                               database.path().native(), records.back().vector_file,
                               kVectorFileNameSize);
    }
  }
  return records;
}

fs::path get_vector_file_path(const fs::path& database_path, std::string_view vector_file) {
  return fmt::format("{}{}{}", database_path.native(), kVectorFileInfix, vector_file);
}

std::optional<VectorFilePath> parse_vector_file_path(const fs::path& path) {
  const std::string_view text = path.native();
  const size_t offset = text.rfind(kVectorFileInfix);
  if (offset == text.npos) return std::nullopt;
  std::string_view name = text.substr(offset + kVectorFileInfix.size());
  if (name.ends_with(".incomplete")) name = name.substr(0, name.find('.'));
  if (!is_vector_file_name(name)) return std::nullopt;
  return VectorFilePath{text.substr(0, offset), std::string(name)};
}

std::shared_ptr<const search::Segment> open_vector_file(const fs::path& database_path,
                                                        const SegmentRecord& record,
                                                        const VectorFormat& format,
                                                        size_t thread_count) try {
  const search::IndexSnapshot contents =
      search::read_index(get_vector_file_path(database_path, record.vector_file), thread_count);
  const bool is_valid = contents.checksum == record.vector_checksum &&
                        contents.dimension == format.dimension && contents.views.size() == 1;
  return is_valid ? contents.views[0].segment : nullptr;
} catch (const FileError&) {
  return nullptr;
} catch (const FormatError&) {
  return nullptr;
}

KeyRange get_postings_keys(const SegmentRecord& record) {
  return {record.keys.first * kPostingsKeysPerSegment,
          (record.keys.first + 1) * kPostingsKeysPerSegment};
}

keywords::RowTable read_row_table(sqlite::Database& database, const SegmentRecord& record) {
  return read_postings_row(database, get_postings_keys(record).first, [&](std::string_view data) {
    keywords::RowTable table = keywords::RowTable::parse(data);
    if (std::ssize(table.keys) != record.row_count)
      throw_error<FormatError>("postings have {} rows; expected {}", table.keys.size(),
                               record.row_count);
    return table;
  });
}

keywords::Bucket read_bucket(sqlite::Database& database, const SegmentRecord& record,
                             size_t bucket_index) {
  return read_postings_row(
      database, get_postings_keys(record).first + 1 + bucket_index,
      [&](std::string_view data) { return keywords::Bucket::parse(data, record.row_count); });
}

void copy_vector(const sqlite::Database& database, std::string_view blob, std::span<float> output) {
  if (blob.size() != output.size_bytes()) {
    throw_error<FormatError>("{} is corrupt: a vector has {} bytes; expected {}",
                             database.path().native(), blob.size(), output.size_bytes());
  }
  std::memcpy(output.data(), blob.data(), blob.size());
}

std::shared_ptr<const search::Segment> build_vector_segment(sqlite::Database& database,
                                                            KeyRange keys, VectorSet set,
                                                            size_t dimension,
                                                            const search::Backend& backend,
                                                            const std::stop_token& stop) {
  std::vector<RowId> ids;
  std::vector<float> values;
  values.reserve(std::clamp<RowId>(keys.end - keys.first, 0, kMaxSegmentRowCount) * dimension);
  for (auto rows = database.query(
           set == VectorSet::kSaved
               ? "SELECT key, vector FROM vectors WHERE key >= ? AND key < ? "
                 "AND key NOT IN unsaved_vectors"
               : "SELECT key, vector FROM unsaved_vectors CROSS JOIN vectors USING (key) "
                 "WHERE key >= ? AND key < ?",
           {keys.first, keys.end});
       rows.next();) {
    if (ids.size() % kPassagesPerCancellationCheck == 0) check_cancellation(stop);
    ids.push_back(rows.get_integer(0));
    check_segment_row_count(database, keys, ids.size());
    values.resize(ids.size() * dimension);
    copy_vector(database, rows.get_bytes(1), std::span(values).last(dimension));
  }
  return ids.empty() ? nullptr : backend.build_segment({}, {values.data(), ids.size()}, ids);
}

keywords::PostingsBuilder build_postings(Connection& connection, KeyRange keys,
                                         const std::stop_token& stop, size_t thread_count) {
  keywords::PostingsBuilder builder;
  read_passage_terms(
      connection, keys,
      [&](RowId key, std::span<const keywords::Term> terms) {
        const size_t row_count = builder.rows().keys.size();
        if (row_count % kPassagesPerCancellationCheck == 0) check_cancellation(stop);
        check_segment_row_count(connection.database(), keys, row_count + 1);
        builder.add_row(key, terms);
      },
      thread_count);
  return builder;
}

}  // namespace gnomon::collection
