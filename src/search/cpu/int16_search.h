#pragma once

#include "search/result_handler.h"
#include "search/segment.h"

/// The search of a batch of queries on few rows, relative to k. There, the int8 scan spends most of
/// its time on the candidates that precede a useful threshold.
namespace gnomon::search {

bool is_int16_search_faster(size_t row_count, size_t dimension, size_t query_count,
                            const ResultHandler& results);

/// The arguments are as for `search_on_cpu`.
void run_int16_search(const SegmentViews& views, MatrixView queries, size_t thread_count,
                      ResultHandler& results);

}  // namespace gnomon::search
