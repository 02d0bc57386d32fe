#pragma once

#include <span>
#include <vector>

#include "search/ivf/partition.h"

namespace gnomon::search::ivf {

/// A query in one partition's units.
struct PartitionQuery {
  /// Converts an exact internal score.
  float convert_score(double score) const {
    return static_cast<float>(score * score_factor + score_offset);
  }

  /// The preprocessed query, [dimension].
  const float* values;
  /// [dimension]
  const float* standardized;
  /// [list]: each centroid's estimated score.
  float* centroid_scores;
  QueryCodes codes;
  float squared_norm;
  /// See QuantizedRows::get_error_weight.
  float centroid_error_weight;
  /// Covers the rounding of estimated and exact scores.
  float rounding_margin;
  double score_factor;
  double score_offset;
};

/// Unlike `centroid_scores`, this has no quantization error.
double compute_squared_centroid_distance(const Partition& partition, const PartitionQuery& query,
                                         size_t list);

/// A zero vector is not a valid query under an inner product.
inline bool is_valid_query(const Partition& partition, std::span<const float> vector) {
  return partition.metric == Metric::kL2 || std::ranges::count(vector, 0.0F) < std::ssize(vector);
}

/// Standardizes and quantizes several queries, and scores them against the centroids.
class QueryTile {
 public:
  QueryTile(const Partition& partition, std::span<const float* const> query_values);
  QueryTile(const QueryTile&) = delete;
  ~QueryTile();

  /// False if a query is zero under an inner product, or is too far from the rows for float
  /// arithmetic. `queries` is then incomplete.
  bool is_valid = true;
  std::vector<PartitionQuery> queries;

 private:
  AlignedArray<uint8_t> buffer_;
};

}  // namespace gnomon::search::ivf
