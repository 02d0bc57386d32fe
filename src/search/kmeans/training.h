#pragma once

#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "gnomon/kmeans.h"
#include "search/kmeans/standardization.h"

namespace gnomon::search {

/// Returns `count` distinct indices below `population`, in random order. Unlike the standard
/// distributions, it gives the same result with every C++ library. Saved IVF codes depend on
/// that result, through ivf::Rotation.
std::vector<size_t> sample_indices(size_t population, size_t count, std::mt19937_64& generator);

/// The result of a counting sort by label.
struct LabelGroups {
  LabelGroups(std::span<const uint32_t> labels, size_t label_count);
  /// Returns the ascending indices that have `label`.
  std::span<const uint32_t> get_group(size_t label) const {
    return std::span(indices).first(offsets[label + 1]).subspan(offsets[label]);
  }

  std::vector<uint32_t> offsets;
  std::vector<uint32_t> indices;
};

/// Runs Lloyd's algorithm on all `rows`, which must be finite. `options.threads` must be resolved.
Matrix train_centroids(MatrixView rows, const Standardization& standardization,
                       size_t cluster_count, const KMeansOptions& options);

}  // namespace gnomon::search
