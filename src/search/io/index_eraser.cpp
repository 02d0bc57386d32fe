// In-place erasure of rows. No write changes a byte of a live row, and every new checksum is
// computed from verified data. Whichever writes reach the disk before a crash, a live row therefore
// either keeps its value or is reported as corrupt.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "search/consecutive_ranges.h"
#include "search/io/index_layout.h"

namespace gnomon::search {
namespace {

constexpr size_t kMicroPanelRowCount = QuantizedVectors::kMicroPanelRowCount;

/// Erases rows of one segment. The constructor verifies the segment and writes nothing.
class SegmentEraser {
 public:
  /// `rows` are ascending.
  SegmentEraser(const IndexLayout& index, const SegmentLayout& segment, const SegmentKeys& keys,
                std::vector<uint32_t> rows)
      : index_(index),
        segment_(segment),
        rows_(std::move(rows)),
        row_checksums_(keys.row_checksums),
        record_(segment.record),
        micro_panel_length_(QuantizedVectors::get_quad_count(index.snapshot.dimension) *
                            kMicroPanelRowCount) {
    if (!segment.quantized) {
      index.throw_corrupt(fmt::format("it has no quantized vectors with screen_version {}",
                                      format::kQuantizationVersion));
    }
    const uint32_t zero_checksum =
        format::compute_row_checksum(std::vector<float>(index.snapshot.dimension));
    for (const uint32_t row : rows_) row_checksums_[row] = zero_checksum;
    record_.checksum = format::compute_segment_checksum(keys.ids, row_checksums_);
    rehash_quantized_vectors(*segment.quantized);
  }

  const format::SegmentRecord& get_record() const { return record_; }

  void write_changes() const {
    write_rows();
    write_quantized_vectors(*segment_.quantized);
    index_.file.write_at(segment_.record_offset, view_bytes(std::array{record_}));
  }

 private:
  /// `micro_panels` is [micro-panel][value][row in micro-panel], starting at `first_micro_panel`.
  /// Each micro-panel has `micro_panel_length` elements.
  template <class T>
  void zero_rows(std::span<T> micro_panels, size_t first_micro_panel,
                 size_t micro_panel_length) const {
    for (auto row = std::ranges::lower_bound(rows_, first_micro_panel * kMicroPanelRowCount);
         row != rows_.end(); ++row) {
      const size_t offset = (*row / kMicroPanelRowCount - first_micro_panel) * micro_panel_length;
      if (offset >= micro_panels.size()) return;
      for (size_t i = *row % kMicroPanelRowCount; i < micro_panel_length; i += kMicroPanelRowCount)
        micro_panels[offset + i] = 0;
    }
  }

  size_t get_micro_panels_per_read() const {
    return ceil_div(format::kReadSize, micro_panel_length_ * sizeof(uint32_t));
  }

  /// Verifies the old checksum and computes the new one from the same read of each chunk.
  void rehash_quantized_vectors(const QuantizedLayout& quantized) {
    std::vector<float> centroid(index_.snapshot.dimension);
    std::vector<float> factors(QuantizedVectors::get_factor_count(record_.row_count));
    uint64_t old_checksum = 0;
    index_.read_array(quantized.centroid_offset, std::span(centroid));
    index_.read_array(quantized.factors_offset, std::span(factors));
    index_.read_array(quantized.checksum_offset, std::span(&old_checksum, 1));
    Hasher old_hasher =
        format::begin_quantized_checksum(centroid, factors, segment_.record.checksum);
    zero_rows(std::span(factors), 0, QuantizedVectors::kFactorCount * kMicroPanelRowCount);
    Hasher new_hasher = format::begin_quantized_checksum(centroid, factors, record_.checksum);

    const size_t word_count =
        QuantizedVectors::get_code_word_count(record_.row_count, index_.snapshot.dimension);
    std::vector<uint32_t> buffer(get_micro_panels_per_read() * micro_panel_length_);
    for (size_t word_offset = 0; word_offset < word_count; word_offset += buffer.size()) {
      const std::span chunk(buffer.data(), std::min(buffer.size(), word_count - word_offset));
      index_.read_array(quantized.codes_offset + word_offset * sizeof(uint32_t), chunk);
      old_hasher.update(view_bytes(chunk));
      zero_rows(chunk, word_offset / micro_panel_length_, micro_panel_length_);
      new_hasher.update(view_bytes(chunk));
    }
    if (old_hasher.get_digest() != old_checksum)
      index_.throw_corrupt("the quantized vectors do not match their checksum");
    quantized_checksum_ = new_hasher.get_digest();
  }

  void write_rows() const {
    const size_t row_size = index_.snapshot.dimension * sizeof(float);
    std::string zeros;
    for_each_consecutive_range(rows_, ceil_div(format::kReadSize, row_size), [&](auto range) {
      zeros.resize(range.size() * row_size);
      index_.file.write_at(segment_.vectors_offset + range[0] * row_size, zeros);
      index_.file.write_at(segment_.row_checksums_offset + range[0] * sizeof(uint32_t),
                           view_bytes(std::span(row_checksums_).subspan(range[0], range.size())));
    });
  }

  void write_quantized_vectors(const QuantizedLayout& quantized) const {
    std::vector<uint32_t> micro_panels;
    for (const uint32_t row : rows_) {
      if (micro_panels.empty() || micro_panels.back() != row / kMicroPanelRowCount)
        micro_panels.push_back(row / kMicroPanelRowCount);
    }
    std::vector<uint32_t> buffer;
    const auto rewrite_array = [&](size_t array_offset, size_t micro_panel_length) {
      for_each_consecutive_range(micro_panels, get_micro_panels_per_read(), [&](auto range) {
        const size_t offset = array_offset + range[0] * micro_panel_length * sizeof(uint32_t);
        buffer.resize(range.size() * micro_panel_length);
        index_.read_array(offset, std::span(buffer));
        zero_rows(std::span(buffer), range[0], micro_panel_length);
        index_.file.write_at(offset, view_bytes(buffer));
      });
    };
    rewrite_array(quantized.codes_offset, micro_panel_length_);
    rewrite_array(quantized.factors_offset, QuantizedVectors::kFactorCount * kMicroPanelRowCount);
    index_.file.write_at(quantized.checksum_offset, view_bytes(std::array{quantized_checksum_}));
  }

  const IndexLayout& index_;
  const SegmentLayout& segment_;
  std::vector<uint32_t> rows_;
  std::vector<uint32_t> row_checksums_;
  format::SegmentRecord record_;
  /// The number of 32-bit code words in a micro-panel.
  size_t micro_panel_length_;
  uint64_t quantized_checksum_ = 0;
};

}  // namespace

std::string erase_rows(const std::filesystem::path& path, std::span<const RowId> ids) {
  const IndexLayout index(path, O_RDWR);
  const size_t quote_offset = index.header.bytes.find('"' + index.snapshot.checksum + '"');
  if (quote_offset == std::string::npos)
    index.throw_corrupt("its checksum contains JSON escape sequences; expected hexadecimal digits");
  std::vector<RowId> sorted_ids(ids.begin(), ids.end());
  std::ranges::sort(sorted_ids);

  std::vector<SegmentEraser> erasers;
  std::vector<format::SegmentRecord> records;
  for (const SegmentLayout& segment : index.segments) {
    const SegmentKeys keys = index.read_keys(segment);
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < keys.ids.size(); ++row) {
      if (std::ranges::binary_search(sorted_ids, keys.ids[row])) rows.push_back(row);
    }
    if (rows.empty()) {
      records.push_back(segment.record);
      continue;
    }
    SegmentEraser eraser(index, segment, keys, std::move(rows));
    records.push_back(eraser.get_record());
    erasers.push_back(std::move(eraser));
  }
  if (erasers.empty()) return index.snapshot.checksum;

  for (const SegmentEraser& eraser : erasers) eraser.write_changes();
  std::string checksum = format::compute_header_checksum(index.snapshot, records);
  index.file.write_at(quote_offset + 1, checksum);
  if (fdatasync(index.file.descriptor()) != 0) throw_file_error("write", path);
  return checksum;
}

}  // namespace gnomon::search
