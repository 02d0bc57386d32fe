#include "search/ivf/query_tile.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "search/inner_product.h"

namespace gnomon::search::ivf {
namespace {

/// The buffer of this thread's last tile. Reusing it avoids page faults.
thread_local AlignedArray<uint8_t> cached_tile_buffer;

}  // namespace

double compute_squared_centroid_distance(const Partition& partition, const PartitionQuery& query,
                                         size_t list) {
  return -compute_exact_score(Metric::kL2, query.standardized, partition.centroids.row(list).data(),
                              partition.dimension);
}

QueryTile::~QueryTile() { cached_tile_buffer = std::move(buffer_); }

QueryTile::QueryTile(const Partition& partition, std::span<const float* const> query_values)
    : buffer_(std::exchange(cached_tile_buffer, {})) {
  constexpr double kMaxSquaredNorm = 1e12;
  const size_t dimension = partition.dimension;
  const size_t padded_dimension = partition.layout.padded_dimension;
  const double mean_squared_norm = partition.parameters.mean_squared_norm;
  const double squared_scale = std::pow(double{partition.standardization.scale}, 2);
  // The buffer holds the centroid scores, then each query's tables, int8 values and float values.
  const size_t scores_size =
      sizeof(float) * partition.scorer->get_score_buffer_size(query_values.size());
  const size_t query_size = (4 + 1 + sizeof(float)) * padded_dimension;
  if (const size_t size = scores_size + query_values.size() * query_size; buffer_.size() < size)
    buffer_ = AlignedArray<uint8_t>(size);
  QuantizedRows quantized(query_values.size(), dimension);
  std::vector<float> buffer(padded_dimension);
  queries.reserve(query_values.size());
  for (size_t i = 0; i < query_values.size(); ++i) {
    PartitionQuery& query = queries.emplace_back();
    const float* scaled = query.values = query_values[i];
    query.score_factor = squared_scale / 2;
    double rounding_magnitude = 1;
    if (partition.metric != Metric::kL2) {
      const double factor =
          std::sqrt(mean_squared_norm / compute_inner_product(scaled, scaled, dimension));
      for (size_t j = 0; j < dimension; ++j) buffer[j] = static_cast<float>(scaled[j] * factor);
      scaled = buffer.data();
      query.score_factor = factor * squared_scale;
      query.score_offset = -(mean_squared_norm + compute_inner_product(scaled, scaled, dimension)) *
                           squared_scale / 2;
      rounding_magnitude -= query.score_offset;
    }
    uint8_t* query_buffer = &buffer_[scores_size + i * query_size];
    auto* standardized = reinterpret_cast<float*>(query_buffer + 5 * padded_dimension);
    partition.standardization.apply(scaled, standardized);
    const double squared_norm = compute_inner_product(standardized, standardized, dimension);
    is_valid = squared_norm + rounding_magnitude < kMaxSquaredNorm;
    if (!is_valid) return;
    quantized.set_row(i, scaled, partition.standardization);
    query.standardized = standardized;
    query.centroid_scores =
        reinterpret_cast<float*>(buffer_.data()) + i * partition.scorer->get_score_stride();
    query.squared_norm = static_cast<float>(squared_norm);
    query.centroid_error_weight = quantized.get_error_weight(i);
    query.rounding_margin = 4 * FLT_EPSILON * static_cast<float>(squared_norm + rounding_magnitude);
    query.score_offset += squared_norm / 2;

    partition.rotation.apply({standardized, dimension}, buffer.data());
    query.codes.tables = query_buffer;
    query.codes.values = reinterpret_cast<int8_t*>(query.codes.tables + 4 * padded_dimension);
    encode_query(partition.layout, buffer.data(), query.codes);
  }
  constexpr size_t kRowsPerGemm = CentroidScorer::kRowsPerGemm;
  for (size_t begin = 0; begin < queries.size(); begin += kRowsPerGemm) {
    partition.scorer->compute_scores(quantized,
                                     {begin, std::min(queries.size(), begin + kRowsPerGemm)},
                                     queries[begin].centroid_scores);
  }
}

}  // namespace gnomon::search::ivf
