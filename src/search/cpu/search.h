#pragma once

#include "search/result_handler.h"
#include "search/segment.h"

namespace gnomon::search {

/// Every segment must be a HostSegment, and `queries` must have been through `preprocess_vector`.
void search_on_cpu(const SegmentViews& views, MatrixView queries, size_t thread_count,
                   ResultHandler& results);

}  // namespace gnomon::search
