#pragma once

#include "search/backend.h"
#include "search/cuda/workspace.h"

namespace gnomon::search::gpu {

struct SearchRequest {
  /// Every segment must be a DeviceSegment.
  const SegmentViews& views;
  const VectorBatch& queries;
  size_t dimension;
  Metric metric;
  size_t thread_count;
  ResultHandler& results;
};

void search(Context& context, const SearchRequest& request);

}  // namespace gnomon::search::gpu
