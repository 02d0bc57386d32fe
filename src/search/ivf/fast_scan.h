#pragma once

#include <span>

#include "search/ivf/codes.h"

namespace gnomon::search::ivf {

/// The limits of one call of `scan_blocks`.
inline constexpr size_t kMaxScanQueryCount = 4;
inline constexpr size_t kMaxScanBlockCount = 12;

/// One query's operands and results. A row's bound is
///   offset + scale * (table_weight * sum of its table entries + table_bias).
struct BlockScan {
  struct Match {
    /// Counted from the first scanned block.
    uint32_t slot;
    float bound;
  };

  const uint8_t* tables;
  float table_weight;
  float table_bias;
  float cutoff;
  size_t match_count;
  /// The rows whose bound exceeds `cutoff`.
  Match matches[kMaxScanBlockCount * kBlockRowCount];
};

/// Scans consecutive `blocks` for each of `scans`. While it reads block i, it prefetches the block
/// at `prefetch_addresses[i]`, unless `prefetch_addresses` is null.
void scan_blocks(const CodeLayout& layout, const uint8_t* blocks, size_t block_count,
                 const uint8_t* const* prefetch_addresses, std::span<BlockScan> scans);

}  // namespace gnomon::search::ivf
