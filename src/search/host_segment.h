#pragma once

#include <algorithm>
#include <atomic>
#include <numeric>

#include "search/inner_product.h"
#include "search/quantization/quantized_vectors.h"
#include "search/segment.h"

namespace gnomon::search {

/// A segment in host memory. Its f32 rows are either one contiguous array, or are loaded on demand.
class HostSegment : public Segment {
 public:
  static constexpr size_t kMaxRowCount = size_t{1} << 16;

  virtual const QuantizedVectors& get_quantized_vectors() const = 0;

  bool loads_rows_on_demand() const { return rows_ == nullptr; }
  /// Returns null if the row is not resident.
  const float* find_row(size_t row) const {
    return rows_ != nullptr ? rows_ + row * dimension()
                            : row_table_[row].load(std::memory_order_acquire);
  }
  /// Makes `rows` resident, with fewer reads than a call of `get_row` for each.
  virtual void load_rows(std::span<const uint32_t> /*rows*/) const {}
  /// Whether a quantized scan for a few queries is cheaper than loading `rows`. It records the
  /// request, and returns false for rows that are requested again, since reuse amortizes the load.
  virtual bool should_defer_loading(std::span<const uint32_t> /*rows*/) const { return false; }
  /// Loads the row if it is not resident. Throws CorruptIndexError if it cannot be loaded.
  const float* get_row(uint32_t row) const {
    if (const float* values = find_row(row)) return values;
    load_rows({&row, 1});
    return find_row(row);
  }
  /// Returns the unrounded exact score of a row. `query` must be preprocessed.
  double score_row(uint32_t row, const float* query) const {
    return compute_exact_score(metric(), get_row(row), query, dimension());
  }
  /// Prefetches the first `column_count` values of a row, if it is resident.
  template <int kLocality = 3>
  void prefetch_row(size_t row, size_t column_count) const {
    const float* values = find_row(row);
    for (size_t column = 0; values != nullptr && column < column_count; column += 16)
      __builtin_prefetch(values + column, 0, kLocality);
  }

  /// Returns [size, dimension], row-major. It points into `buffer` if the rows are not contiguous.
  std::span<const float> get_all_rows(AlignedArray<float>& buffer) const {
    const size_t value_count = size() * dimension();
    if (rows_ != nullptr) return {rows_, value_count};
    if (buffer.size() < value_count) buffer = AlignedArray<float>(value_count);
    std::vector<uint32_t> rows(size());
    std::iota(rows.begin(), rows.end(), 0);
    gather_rows(rows, buffer.data());
    return {buffer.data(), value_count};
  }

  void gather_rows(std::span<const uint32_t> rows, float* output) const override {
    for (const uint32_t row : rows) output = std::copy_n(get_row(row), dimension(), output);
  }
  void scatter_rows(std::span<const uint32_t> rows, std::span<const size_t> output_rows,
                    float* output) const final {
    for (size_t i = 0; i < rows.size(); ++i) {
      prefetch_row(rows[std::min(i + 4, rows.size() - 1)], 1);
      std::copy_n(get_row(rows[i]), dimension(), output + output_rows[i] * dimension());
    }
  }

 protected:
  /// `rows` is [row_count, dimension], row-major, and must outlive the segment.
  HostSegment(const float* rows, size_t row_count, size_t dimension, Metric metric)
      : Segment(row_count, dimension, metric), rows_(rows) {}
  /// For a subclass whose `load_rows` calls `publish_row`.
  HostSegment(size_t row_count, size_t dimension, Metric metric)
      : Segment(row_count, dimension, metric), row_table_(row_count) {}

  void publish_row(size_t row, const float* values) const {
    row_table_[row].store(values, std::memory_order_release);
  }

 private:
  const float* rows_ = nullptr;
  mutable AlignedArray<std::atomic<const float*>> row_table_;
};

}  // namespace gnomon::search
