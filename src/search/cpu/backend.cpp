#include "search/backend.h"

#include <algorithm>

#include "core/parallel.h"
#include "formats/tensor.h"
#include "search/cpu/search.h"
#include "search/float_mode.h"
#include "search/inner_product.h"
#include "search/memory_segment.h"

namespace gnomon::search {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(size_t dimension, Metric metric, size_t thread_count)
      : dimension_(dimension), metric_(metric), thread_count_(thread_count) {}

  size_t get_max_segment_row_count() const override { return HostSegment::kMaxRowCount; }

  std::shared_ptr<const Segment> build_segment(std::span<const SegmentView> sources,
                                               const VectorBatch& new_rows,
                                               std::span<const RowId> new_ids) const override {
    std::vector<RowId> ids = list_ids(sources);
    ids.insert(ids.end(), new_ids.begin(), new_ids.end());
    if (sources.empty() && new_rows.owner)
      return std::make_shared<MemorySegment>(new_rows.values, new_rows.owner, std::move(ids),
                                             dimension_, metric_, thread_count_);
    const auto rows = std::make_shared<AlignedArray<float>>(ids.size() * dimension_);
    float* output = rows->data();
    for (const SegmentView& view : sources) {
      view.segment->gather_rows(view.list_rows(), output);
      output += view.row_count * dimension_;
    }
    preprocess_batch(new_rows, "row", output);
    return std::make_shared<MemorySegment>(rows->data(), rows, std::move(ids), dimension_, metric_,
                                           thread_count_);
  }

  void search(const SegmentViews& views, const VectorBatch& queries,
              ResultHandler& results) const override {
    const size_t value_count = queries.row_count * dimension_;
    // Only normalization changes the queries.
    AlignedArray<float> normalized(metric_ == Metric::kCosine && !queries.owner ? value_count : 0);
    float* output = normalized.size() > 0 ? normalized.data() : nullptr;
    preprocess_batch(queries, "query", output);
    if (results.k > 0 && queries.row_count > 0)
      search_on_cpu(views, {{output != nullptr ? output : queries.values, value_count}, dimension_},
                    thread_count_, results);
  }

 private:
  /// If `output` is null, it only validates `vectors`.
  void preprocess_batch(const VectorBatch& vectors, std::string_view label, float* output) const {
    // Each task writes its own huge pages, since page faults on the same page are serialized.
    const size_t rows_per_task = ceil_div(size_t{1} << 20, dimension_);
    parallel_for_blocks(
        vectors.row_count, rows_per_task, thread_count_, [&](IndexRange block, size_t /*worker*/) {
          const FloatModeGuard float_mode;
          for (size_t i = block.begin; i < block.end; ++i) {
            const float* vector = vectors.values + i * dimension_;
            if (output != nullptr) {
              preprocess_vector(vector, dimension_, vectors.owner ? Metric::kDot : metric_,
                                output + i * dimension_, label, vectors.first_index + i);
            } else if (!all_finite({vector, dimension_})) {
              throw_non_finite(label, vectors.first_index + i);
            }
          }
        });
  }

  size_t dimension_;
  Metric metric_;
  size_t thread_count_;
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(size_t dimension, Metric metric, size_t thread_count) {
  return std::make_unique<CpuBackend>(dimension, metric, thread_count);
}

}  // namespace gnomon::search
