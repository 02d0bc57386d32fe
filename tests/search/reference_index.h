#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "gnomon/error.h"
#include "gnomon/index.h"
#include "instruction_sets.h"

/// A naive brute-force reference for Index, and adversarial data distributions.
namespace gnomon::search_testing {

inline constexpr Metric kMetrics[] = {Metric::kCosine, Metric::kDot, Metric::kL2};

inline double compute_reference_score(Metric metric, std::span<const float> a,
                                      std::span<const float> b) {
  double accumulators[32] = {};
  for (size_t i = 0; i < a.size(); ++i) {
    const double difference = static_cast<double>(a[i]) - b[i];
    accumulators[i % 32] +=
        metric == Metric::kL2 ? difference * difference : static_cast<double>(a[i]) * b[i];
  }
  for (size_t stride = 16; stride > 0; stride /= 2) {
    for (size_t i = 0; i < stride; ++i) accumulators[i] += accumulators[i + stride];
  }
  return accumulators[0];
}

struct ReferenceIndex {
  Metric metric;
  std::map<RowId, std::vector<float>> rows = {};

  std::vector<float> preprocess_vector(std::span<const float> row) const {
    std::vector<float> result(row.begin(), row.end());
    const double norm =
        metric == Metric::kCosine ? std::sqrt(compute_reference_score(metric, row, row)) : 0;
    for (float& value : result) value = norm > 0 ? static_cast<float>(value / norm) : value;
    return result;
  }

  ReferenceIndex& add(const Matrix& vectors, std::span<const RowId> ids = {}) {
    for (size_t i = 0; i < vectors.rows(); ++i)
      rows[ids.empty() ? static_cast<RowId>(i) : ids[i]] = preprocess_vector(vectors.row(i));
    return *this;
  }

  Hits search(const Matrix& queries, size_t k,
              const std::function<bool(RowId, float)>& is_allowed = {}) const {
    std::vector<std::vector<std::pair<float, RowId>>> rankings(queries.rows());
    const float rank_sign = metric == Metric::kL2 ? 1 : -1;
    Hits hits{queries.rows(), 0, {}, {}, {}};
    for (size_t i = 0; i < rankings.size(); ++i) {
      const std::vector<float> query = preprocess_vector(queries.row(i));
      for (const auto& [id, row] : rows) {
        const auto score = static_cast<float>(compute_reference_score(metric, row, query));
        if (!is_allowed || is_allowed(id, score)) rankings[i].emplace_back(rank_sign * score, id);
      }
      const size_t hit_count = std::min(k, rankings[i].size());
      std::ranges::partial_sort(rankings[i],
                                rankings[i].begin() + static_cast<ptrdiff_t>(hit_count));
      rankings[i].resize(hit_count);
      hits.counts.push_back(hit_count);
      hits.per_query = std::max(hits.per_query, hit_count);
    }
    for (auto& ranking : rankings) {
      ranking.resize(hits.per_query, {INFINITY, -1});
      for (const auto& [sort_key, id] : ranking) {
        hits.scores.push_back(rank_sign * sort_key);
        hits.ids.push_back(id);
      }
    }
    return hits;
  }
};

using RandomEngine = std::mt19937;
/// Maps the standard normal sample at (row, column) to a sample of another distribution.
using Distribution = float (*)(float value, size_t row, size_t column);

inline float keep_gaussian(float x, size_t /*row*/, size_t /*column*/) { return x; }
inline float add_drift(float x, size_t row, size_t /*column*/) { return x + float(row) / 20; }

inline constexpr std::pair<const char*, Distribution> kDistributions[] = {
    {"gaussian", keep_gaussian},
    {"narrow cone", [](float x, size_t, size_t i) { return i < 2 ? 40 + x : x; }},
    {"ties", [](float x, size_t, size_t) { return std::round(x / 2); }},
    {"duplicates", [](float, size_t row, size_t i) { return std::sin(float(row % 3 + 7 * i)); }},
    {"near duplicates", [](float x, size_t, size_t i) { return std::cos(float(i)) + x * 1e-7F; }},
    {"zero rows", [](float x, size_t row, size_t) { return row % 2 == 0 ? 0 : x; }},
    {"one outlier per row",
     [](float x, size_t row, size_t i) { return row % 5 == i ? x * 1e6F : x; }},
    {"underflowing products", [](float x, size_t, size_t) { return x * 1e-22F; }},
    {"subnormal", [](float x, size_t, size_t) { return x * 1e-40F; }},
    {"overflowing", [](float x, size_t, size_t) { return x * 5e37F; }},
    {"wide range of norms",
     [](float x, size_t row, size_t) { return x * std::pow(10.0F, row * 7 % 61 - 30.0F); }},
    {"far from the origin", [](float x, size_t, size_t) { return 1e6F + x; }},
    {"tight clusters",
     [](float x, size_t row, size_t i) {
       return std::sin(float(row % 5 * 1000 + i * i)) + x * 1e-4F;
     }},
    {"drifting", add_drift}};

inline Matrix generate_matrix(size_t row_count, size_t dimension, Distribution distribution,
                              RandomEngine& random) {
  Matrix matrix(row_count, dimension);
  std::normal_distribution<float> normal;
  for (size_t row = 0; row < row_count; ++row) {
    for (size_t i = 0; i < dimension; ++i)
      matrix.row(row)[i] = distribution(normal(random), row, i);
  }
  return matrix;
}

}  // namespace gnomon::search_testing
