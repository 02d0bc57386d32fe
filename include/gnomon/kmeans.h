#pragma once

#include <cstddef>
#include <cstdint>
#include <stop_token>
#include <vector>

#include "gnomon/export.h"
#include "gnomon/matrix.h"

namespace gnomon {

struct KMeansOptions {
  /// The maximum number of Lloyd iterations; at least 1.
  size_t iterations = 15;
  uint64_t seed = 0;
  /// Thread count; 0 selects default_threads(). It does not affect the result.
  size_t threads = 0;
  /// A stop request makes the call throw Cancelled.
  std::stop_token stop = {};
};

struct Clustering {
  /// [cluster_count, dimension]
  Matrix centroids;
  /// [row_count]: the index of each row's nearest centroid.
  std::vector<uint32_t> labels;
};

/// Clusters the rows of `vectors` by Euclidean distance, on the CPU. It trains on a random sample
/// of at most max(256 * cluster_count, 16384) rows, and then labels all. Throws InvalidArgument for
/// a non-finite value, or unless `cluster_count` is from 1 to the row count.
GNOMON_API Clustering kmeans(MatrixView vectors, size_t cluster_count,
                             const KMeansOptions& options = {});

}  // namespace gnomon
