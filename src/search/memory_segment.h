#pragma once

#include <memory>
#include <vector>

#include "search/host_segment.h"

namespace gnomon::search {

/// A HostSegment whose rows are one contiguous array, which `owner` keeps alive.
class MemorySegment final : public HostSegment {
 public:
  MemorySegment(const float* rows, std::shared_ptr<const void> owner, std::vector<RowId> ids,
                size_t dimension, Metric metric, size_t thread_count)
      : HostSegment(rows, ids.size(), dimension, metric),
        owner_(std::move(owner)),
        ids_(std::move(ids)),
        quantized_vectors_(rows, ids_.size(), dimension, metric, thread_count) {}

  std::span<const RowId> ids() const override { return ids_; }
  const QuantizedVectors& get_quantized_vectors() const override { return quantized_vectors_; }

 private:
  std::shared_ptr<const void> owner_;
  std::vector<RowId> ids_;
  QuantizedVectors quantized_vectors_;
};

}  // namespace gnomon::search
