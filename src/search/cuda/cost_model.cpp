#include "search/cuda/cost_model.h"

#include <algorithm>
#include <cmath>

namespace gnomon::search::gpu {
namespace {

/// The int8 error bound of two Gaussian unit vectors, at any dimension.
constexpr double kTypicalErrorBound = 0.02;
/// Listing a candidate, and reading its f32 row.
constexpr double kCandidateCost = 5;
/// Brute force reads each f32 row, and then scores and ranks it for each query.
constexpr double kMinBruteForceRowCost = 8;
constexpr double kBruteForceScoreCost = 2;

/// The probability that a standard normal variable exceeds `z`.
double compute_normal_tail(double z) { return std::erfc(z / std::sqrt(2)) / 2; }

}  // namespace

CostModel::CostModel(const SegmentViews& views, const cuda::DeviceProperties& properties)
    : dimension_(views[0].segment->dimension()),
      eligible_row_count_(count_rows(views)),
      balanced_query_count_(properties.compute_capability_major == 9 ? 140 : 24) {
  for (const SegmentView& view : views) total_row_count_ += view.segment->size();
}

size_t CostModel::estimate_candidate_count(size_t rank) const {
  const auto row_count = static_cast<double>(eligible_row_count_);
  // Bisects for the score at `rank`, in standard deviations, which are 1 / sqrt(dimension).
  double z = 0;
  for (int i = 0; i < 10; ++i)
    z += std::ldexp(row_count * compute_normal_tail(z) > static_cast<double>(rank) ? 4 : -4, -i);
  const double error_bound = kTypicalErrorBound * std::sqrt(dimension_);
  return std::max(rank, static_cast<size_t>(row_count * compute_normal_tail(z - error_bound)));
}

bool CostModel::is_brute_force_faster(size_t query_count) const {
  const double row_cost = std::max(kMinBruteForceRowCost, kBruteForceScoreCost * query_count);
  return row_cost * eligible_row_count_ < estimate_scan_cost(query_count);
}

bool CostModel::is_float16_faster(size_t query_count, size_t excess_candidate_count) const {
  return kCandidateCost * query_count * excess_candidate_count > estimate_scan_cost(query_count);
}

double CostModel::estimate_scan_cost(size_t query_count) const {
  return total_row_count_ * std::max(1.0, query_count / balanced_query_count_);
}

}  // namespace gnomon::search::gpu
