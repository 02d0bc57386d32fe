#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "search/kmeans/standardization.h"

namespace gnomon::search {

/// A cluster's rows, divided in two by a plane through its centroid.
struct ClusterSplit {
  size_t row_count = 0;
  /// How much the objective would fall if each half had its own centroid.
  double gain = 0;
  /// [2, dimension]. Empty unless `gain` is positive.
  std::vector<float> half_means;
};

/// Merges pairs of nearby clusters, and uses each freed centroid to split another cluster, wherever
/// that lowers the objective. Lloyd's algorithm alone cannot move a centroid between separate
/// groups of rows. Returns whether any centroid was moved.
bool relocate_centroids(std::span<const ClusterSplit> splits,
                        const Standardization& standardization, size_t thread_count,
                        Matrix& centroids);

}  // namespace gnomon::search
