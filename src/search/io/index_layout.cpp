#include "search/io/index_layout.h"

#include <charconv>
#include <cmath>

#include "search/host_segment.h"

namespace gnomon::search {
namespace {

/// Removes `size` bytes from the front of `range` and returns their offset, if it has that many.
std::optional<size_t> consume_prefix(ByteRange& range, size_t size) {
  if (size > range.size) return std::nullopt;
  range = {range.offset + size, range.size - size};
  return range.offset - size;
}

}  // namespace

IndexLayout::IndexLayout(const std::filesystem::path& path, int flags)
    : file(path, flags), header(file) {
  read_metadata();
  locate_segments();
  if (header.get_metadata("screen_version") == format::kQuantizationVersion)
    locate_quantized_vectors();
}

void IndexLayout::throw_corrupt(std::string_view reason) const {
  throw CorruptIndexError(fmt::format("{} is corrupt: {}", file.path().native(), reason),
                          file.path());
}

void IndexLayout::read_bytes(size_t offset, char* output, size_t size) const try {
  if (const size_t read_size = file.read_at(offset, output, size); read_size < size) {
    throw_corrupt(fmt::format("read {} of {} bytes at offset {}; it was truncated after loading",
                              read_size, size, offset));
  }
} catch (const FileError& error) {
  throw CorruptIndexError(error.what(), file.path());
}

SegmentKeys IndexLayout::read_keys(const SegmentLayout& segment) const {
  SegmentKeys keys{std::vector<RowId>(segment.record.row_count),
                   std::vector<uint32_t>(segment.record.row_count)};
  read_array(segment.ids_offset, std::span(keys.ids));
  read_array(segment.row_checksums_offset, std::span(keys.row_checksums));
  if (format::compute_segment_checksum(keys.ids, keys.row_checksums) != segment.record.checksum)
    throw_corrupt("ids and row_checksums do not match the segment checksum");
  return keys;
}

ByteRange IndexLayout::require_tensor(std::string_view tensor, size_t element_size) const {
  const auto entry = header.entries.find(tensor);
  if (entry == header.entries.end()) throw_corrupt(fmt::format("tensor {} is missing", tensor));
  const ByteRange range = entry->second.range;
  if (range.size % element_size != 0) {
    throw_corrupt(fmt::format("tensor {} has {} bytes; expected a multiple of {}", tensor,
                              range.size, element_size));
  }
  return range;
}

void IndexLayout::read_metadata() {
  const std::string& name = file.path().native();
  if (const std::string_view format_name = header.get_metadata("format");
      format_name != format::kName) {
    throw_error<FormatError>("{} is not a gnomon index: its format is {:?}; expected {:?}", name,
                             format_name, format::kName);
  }
  if (const std::string_view version = header.get_metadata("version");
      version != format::kVersion) {
    throw_error<FormatError>("{} has format version {:?}, but this release reads {}", name, version,
                             format::kVersion);
  }
  require_tensor("vectors", sizeof(float));
  const std::vector<size_t>& shape = header.entries.at("vectors").shape;
  if (shape.size() != 2)
    throw_corrupt(fmt::format("tensor vectors has rank {}; expected 2", shape.size()));
  if (shape[1] == 0 || shape[1] > Index::kMostColumns) {
    throw_corrupt(fmt::format("tensor vectors has dimension {}; expected 1 to {}", shape[1],
                              Index::kMostColumns));
  }
  // The header checksum detects a corrupt value in any of these fields.
  snapshot.dimension = shape[1];
  for (const Metric metric : {Metric::kCosine, Metric::kDot, Metric::kL2}) {
    if (header.get_metadata("metric") == name_of(metric)) snapshot.metric = metric;
  }
  const std::string_view largest_id = header.get_metadata("largest_id");
  std::from_chars(largest_id.begin(), largest_id.end(), snapshot.largest_id);
  const std::string_view recall = header.get_metadata("recall");
  std::from_chars(recall.begin(), recall.end(), snapshot.recall);
  snapshot.checksum = header.get_metadata("checksum");
}

void IndexLayout::locate_segments() {
  const ByteRange table = require_tensor("segments", sizeof(format::SegmentRecord));
  std::vector<format::SegmentRecord> records(table.size / sizeof(format::SegmentRecord));
  read_array(table.offset, std::span(records));
  if (snapshot.checksum != format::compute_header_checksum(snapshot, records))
    throw_corrupt(fmt::format("the header does not match its checksum {:?}", snapshot.checksum));
  if (snapshot.largest_id < -1)
    throw_corrupt(fmt::format("largest_id = {}; expected at least -1", snapshot.largest_id));
  if (std::isnan(snapshot.recall) || snapshot.recall <= 0 || snapshot.recall > 1)
    throw_corrupt(fmt::format("recall = {}; expected above 0 and at most 1", snapshot.recall));

  const size_t row_size = snapshot.dimension * sizeof(float);
  const ByteRange vectors = require_tensor("vectors", row_size);
  const ByteRange ids = require_tensor("ids", sizeof(RowId));
  const ByteRange row_checksums = require_tensor("row_checksums", sizeof(uint32_t));
  const size_t row_count = ids.size / sizeof(RowId);
  const auto check_row_count = [&](std::string_view tensor, size_t tensor_row_count) {
    if (tensor_row_count != row_count) {
      throw_corrupt(fmt::format("tensor {} has {} rows, but ids has {}", tensor, tensor_row_count,
                                row_count));
    }
  };
  check_row_count("vectors", vectors.size / row_size);
  check_row_count("row_checksums", row_checksums.size / sizeof(uint32_t));
  size_t first_row = 0;
  for (const format::SegmentRecord& record : records) {
    if (record.row_count == 0 || record.row_count > HostSegment::kMaxRowCount) {
      throw_corrupt(fmt::format("segment row_count = {}; expected 1 to {}", record.row_count,
                                HostSegment::kMaxRowCount));
    }
    segments.push_back({record, table.offset + segments.size() * sizeof record,
                        vectors.offset + first_row * row_size,
                        ids.offset + first_row * sizeof(RowId),
                        row_checksums.offset + first_row * sizeof(uint32_t), std::nullopt});
    first_row += record.row_count;
  }
  if (first_row != row_count)
    throw_corrupt(fmt::format("the segments have {} rows, but ids has {}", first_row, row_count));
}

void IndexLayout::locate_quantized_vectors() {
  const auto find_range = [&](std::string_view tensor) {
    const auto entry = header.entries.find(tensor);
    return entry == header.entries.end() ? ByteRange() : entry->second.range;
  };
  ByteRange codes = find_range("screen.codes");
  ByteRange factors = find_range("screen.terms");
  ByteRange centroids = find_range("screen.means");
  ByteRange checksums = find_range("screen.checksums");
  for (SegmentLayout& segment : segments) {
    const size_t row_count = segment.record.row_count;
    const auto codes_offset =
        consume_prefix(codes, QuantizedVectors::get_code_word_count(row_count, snapshot.dimension) *
                                  sizeof(uint32_t));
    const auto factors_offset =
        consume_prefix(factors, QuantizedVectors::get_factor_count(row_count) * sizeof(float));
    const auto centroid_offset = consume_prefix(centroids, snapshot.dimension * sizeof(float));
    const auto checksum_offset = consume_prefix(checksums, sizeof(uint64_t));
    if (!codes_offset || !factors_offset || !centroid_offset || !checksum_offset) return;
    segment.quantized = {*codes_offset, *factors_offset, *centroid_offset, *checksum_offset};
  }
}

}  // namespace gnomon::search
