#pragma once

#include <span>

#include "search/cpu/top_k_collector.h"

namespace gnomon::search {

/// Scores all `rows` exactly against each collector's query. Used where the quantized scan would
/// prune too few rows to be faster.
void run_brute_force_scan(const HostSegment& segment, std::span<const uint32_t> rows,
                          std::span<TopKCollector* const> collectors);

/// As `run_brute_force_scan`, for the rows in `*row_masks[i]` and `collectors[i]`. Each row is read
/// from memory once, and queries with similar masks share a GEMM tile.
void run_masked_scan(const HostSegment& segment, std::span<const Bitmap* const> row_masks,
                     std::span<TopKCollector* const> collectors);

}  // namespace gnomon::search
