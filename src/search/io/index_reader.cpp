#include <fcntl.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "formats/tensor.h"
#include "search/consecutive_ranges.h"
#include "search/host_segment.h"
#include "search/io/index_layout.h"
#include "search/io/ivf_file.h"

namespace gnomon::search {
namespace {

/// A segment of a saved index. It copies its ids, its quantized vectors and each scored f32 row
/// into memory on first use and verifies the copy, so later writes to the file cannot alter them.
class FileSegment final : public HostSegment {
 public:
  FileSegment(std::shared_ptr<const IndexLayout> index, const SegmentLayout& layout,
              size_t thread_count)
      : HostSegment(layout.record.row_count, index->snapshot.dimension, index->snapshot.metric),
        index_(std::move(index)),
        layout_(layout),
        thread_count_(thread_count),
        max_rows_per_read_(ceil_div(format::kReadSize, dimension() * sizeof(float))),
        requested_rows_(ceil_div(size(), 64)) {}

  std::span<const RowId> ids() const override { return get_keys().ids; }

  const QuantizedVectors& get_quantized_vectors() const override {
    if (has_quantized_vectors_.load(std::memory_order_acquire)) return *quantized_vectors_;
    const std::scoped_lock lock(quantized_vectors_mutex_);
    if (!quantized_vectors_ && !read_quantized_vectors()) rebuild_quantized_vectors();
    has_quantized_vectors_.store(true, std::memory_order_release);
    return *quantized_vectors_;
  }

  bool should_defer_loading(std::span<const uint32_t> rows) const override {
    if (!has_quantized_vectors_.load(std::memory_order_relaxed)) return false;
    size_t new_row_count = 0;
    for (const uint32_t row : rows) {
      std::atomic<uint64_t>& word = requested_rows_[row / 64];
      const uint64_t bit = uint64_t{1} << row % 64;
      if ((word.load(std::memory_order_relaxed) & bit) != 0) continue;
      word.fetch_or(bit, std::memory_order_relaxed);
      if (find_row(row) == nullptr) ++new_row_count;
    }
    return 4 * new_row_count > rows.size();
  }

  void load_rows(std::span<const uint32_t> rows) const override {
    if (resident_count_.load(std::memory_order_relaxed) == size()) return;
    std::vector<uint32_t> missing_rows;
    for (const uint32_t row : rows) {
      if (find_row(row) == nullptr) missing_rows.push_back(row);
    }
    for_each_consecutive_range(missing_rows, max_rows_per_read_,
                               [&](auto range) { cache_row_range(range); });
  }

  /// Does not cache the rows, since the caller keeps its own copy.
  void gather_rows(std::span<const uint32_t> rows, float* output) const override {
    for_each_consecutive_range(rows, max_rows_per_read_, [&](std::span<const uint32_t> range) {
      if (std::ranges::all_of(range, [&](uint32_t row) { return find_row(row) != nullptr; })) {
        HostSegment::gather_rows(range, output);
      } else {
        read_row_range(range, output);
      }
      output += range.size() * dimension();
    });
  }

 private:
  const SegmentKeys& get_keys() const {
    if (has_keys_.load(std::memory_order_acquire)) return keys_;
    const std::scoped_lock lock(keys_mutex_);
    if (!has_keys_) {
      keys_ = index_->read_keys(layout_);
      row_cache_ = AlignedArray<float>(size() * dimension());
      has_keys_.store(true, std::memory_order_release);
    }
    return keys_;
  }

  /// Reads and verifies consecutive rows.
  void read_row_range(std::span<const uint32_t> range, float* output) const {
    const SegmentKeys& keys = get_keys();
    index_->read_array(layout_.vectors_offset + range[0] * dimension() * sizeof(float),
                       std::span(output, range.size() * dimension()));
    for (const uint32_t row : range) {
      const std::span<const float> values(output + (row - range[0]) * dimension(), dimension());
      if (format::compute_row_checksum(values) != keys.row_checksums[row] || !all_finite(values)) {
        index_->throw_corrupt(
            fmt::format("the vector of id {} does not match its checksum", keys.ids[row]));
      }
    }
  }

  void cache_row_range(std::span<const uint32_t> range) const {
    const std::scoped_lock lock(row_mutexes_[range[0] / max_rows_per_read_ % row_mutexes_.size()]);
    // Another thread may have cached these rows while this one waited for the lock.
    while (!range.empty() && find_row(range[0]) != nullptr) range = range.subspan(1);
    if (range.empty()) return;
    // The cache has one slot per row, so a slot is allocated only for a verified row.
    thread_local std::vector<float> buffer;
    buffer.resize(std::max(buffer.size(), range.size() * dimension()));
    read_row_range(range, buffer.data());
    for (const uint32_t row : range) {
      if (find_row(row) != nullptr) continue;
      float* slot = &row_cache_[resident_count_++ * dimension()];
      std::copy_n(&buffer[(row - range[0]) * dimension()], dimension(), slot);
      publish_row(row, slot);
    }
  }

  /// Returns false if the saved quantized vectors are missing or do not match their checksum.
  bool read_quantized_vectors() const {
    if (!layout_.quantized) return false;
    AlignedArray<uint32_t> codes(QuantizedVectors::get_code_word_count(size(), dimension()));
    AlignedArray<float> factors(QuantizedVectors::get_factor_count(size()));
    std::vector<float> centroid(dimension());
    uint64_t checksum = 0;
    index_->read_array(layout_.quantized->factors_offset,
                       std::span(factors.data(), factors.size()));
    index_->read_array(layout_.quantized->centroid_offset, std::span(centroid));
    index_->read_array(layout_.quantized->checksum_offset, std::span(&checksum, 1));
    Hasher hasher = format::begin_quantized_checksum(centroid, {factors.data(), factors.size()},
                                                     layout_.record.checksum);
    constexpr size_t kChunkLength = format::kReadSize / sizeof(uint32_t);
    for (size_t offset = 0; offset < codes.size(); offset += kChunkLength) {
      const std::span chunk(&codes[offset], std::min(kChunkLength, codes.size() - offset));
      index_->read_array(layout_.quantized->codes_offset + offset * sizeof(uint32_t), chunk);
      hasher.update(view_bytes(chunk));
    }
    if (hasher.get_digest() != checksum) return false;
    quantized_vectors_.emplace(std::move(codes), std::move(factors), std::move(centroid), size(),
                               metric());
    return true;
  }

  void rebuild_quantized_vectors() const {
    AlignedArray<float> buffer;
    quantized_vectors_.emplace(get_all_rows(buffer).data(), size(), dimension(), metric(),
                               thread_count_);
  }

  std::shared_ptr<const IndexLayout> index_;
  SegmentLayout layout_;
  size_t thread_count_;
  size_t max_rows_per_read_;
  /// One bit per row, set by `should_defer_loading`.
  mutable AlignedArray<std::atomic<uint64_t>> requested_rows_;

  mutable std::mutex keys_mutex_;
  mutable std::atomic<bool> has_keys_ = false;
  mutable SegmentKeys keys_;

  mutable std::mutex quantized_vectors_mutex_;
  mutable std::atomic<bool> has_quantized_vectors_ = false;
  mutable std::optional<QuantizedVectors> quantized_vectors_;

  /// Verified rows in the order of first use, so that scattered rows occupy few pages.
  mutable AlignedArray<float> row_cache_;
  mutable std::atomic<size_t> resident_count_ = 0;
  /// Striped by row range. They prevent two threads from caching the same row.
  mutable std::array<std::mutex, 64> row_mutexes_;
};

}  // namespace

IndexSnapshot read_index(const std::filesystem::path& path, size_t thread_count,
                         std::optional<double> recall) {
  const auto index = std::make_shared<const IndexLayout>(path, O_RDONLY);
  IndexSnapshot snapshot = index->snapshot;
  for (const SegmentLayout& segment : index->segments)
    snapshot.views.push_back(
        SegmentView::from_segment(std::make_shared<FileSegment>(index, segment, thread_count)));
  snapshot.recall = recall.value_or(snapshot.recall);
  if (snapshot.recall < 1)
    snapshot.ivf_index = std::make_shared<ivf::IvfIndex>(read_ivf(*index, snapshot.views));
  return snapshot;
}

}  // namespace gnomon::search
