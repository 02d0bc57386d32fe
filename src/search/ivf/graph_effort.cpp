#include "search/ivf/graph_effort.h"

#include <algorithm>
#include <cmath>

#include "search/ivf/candidate_collector.h"

namespace gnomon::search::ivf {
namespace {

/// Interpolates linearly in the logarithm of `miss_rates`. Returns infinity if none is low enough.
double interpolate_effort(std::span<const float> miss_rates, double miss_rate) {
  const auto found =
      std::ranges::find_if(miss_rates, [&](float rate) { return rate <= miss_rate; });
  if (found == miss_rates.end()) return HUGE_VAL;
  if (found == miss_rates.begin()) return 0;
  const double weight = std::log(*found / miss_rate) / std::log(*found / found[-1]);
  return static_cast<double>(found - miss_rates.begin()) - (weight < 1 ? weight : 0);
}

}  // namespace

std::optional<double> EffortTable::find_effort(size_t k, double miss_rate) const {
  // [level]: real questions miss up to this many times as many hits as rows do.
  constexpr std::array kQuestionMissRatios = {1.65, 1.9, 2.1};
  // The part of the contract's tolerance of 0.01 that queries unlike the rows may use.
  constexpr double kTolerance = 0.006;
  // The sample is too small to measure a lower rate.
  constexpr double kMinMissRate = 0.004;
  if (k > kLevels.back() || miss_rate < kMinMissRate) return std::nullopt;
  const auto find_level_effort = [&](size_t level) {
    const double row_miss_rate =
        std::min(0.9 * miss_rate, (miss_rate + kTolerance) / kQuestionMissRatios[level]);
    return std::max(interpolate_effort(row_miss_rates[level], row_miss_rate),
                    interpolate_effort(sum_miss_rates[level], miss_rate + kTolerance / 2));
  };
  const size_t level = k <= kLevels[1] ? 0 : 1;
  const double weight = std::max(0.0, std::log2(static_cast<double>(k) / kLevels[level]) / 2);
  const double effort =
      (1 - weight) * find_level_effort(level) + weight * find_level_effort(level + 1);
  return std::isfinite(effort) ? std::optional(effort) : std::nullopt;
}

void apply_effort(double effort, PartitionSearch& search) {
  // These curves follow the fastest settings for each recall on real embeddings.
  search.k = std::max(search.k, EffortTable::kLevels[0]);
  search.fallback_miss_rate = search.list_miss_rate;
  search.list_miss_rate = 0.4 * std::exp2(-0.6 * effort);
  search.first_limit_factor = static_cast<float>(std::min(1.0, 0.8 + 0.2 * effort));
  search.error_margin = static_cast<float>(1.6 + 0.22 * effort);
  search.expansion_count =
      static_cast<size_t>(std::pow(search.k, 0.7) * (1.6 + 0.6 * effort + 0.06 * effort * effort));
}

}  // namespace gnomon::search::ivf
