#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numbers>

namespace gnomon::search::ivf {

/// Returns the value from 0 to 8 that a standard normal variable exceeds with `probability`.
inline double compute_normal_quantile(double probability) {
  double quantile = 0;
  for (int exponent = 2; exponent >= -5; --exponent) {
    const double candidate = quantile + std::ldexp(1.0, exponent);
    if (std::erfc(candidate / std::numbers::sqrt2) / 2 > probability) quantile = candidate;
  }
  return quantile;
}

/// Decides which lists a query probes after its nearest ones. A list's gap is
///   (the query's k-th score so far - the mean score of the list's rows) / the list's radius.
/// Each of two rounds probes the lists up to a limit, which is measured with sample queries.
///
/// Unlike a fixed probe count, a limit on the gap carries over to other kinds of query, and to
/// filters: those have a lower k-th score, so they probe more lists.
struct GapLimits {
  /// Level i is for k = 2^i.
  static constexpr size_t kLevelCount = 9;
  static constexpr size_t kMaxK = size_t{1} << (kLevelCount - 1);
  static constexpr size_t kQuantileCount = 21;
  using Quantiles = std::array<float, kQuantileCount>;

  /// The fraction of hits that are missed if the second round's limit is that quantile.
  static double get_miss_rate(size_t quantile) { return 0.5 * std::exp2(-0.5 * quantile); }
  static double find_quantile(double miss_rate) {
    return std::max(0.0, -2 * std::log2(miss_rate / get_miss_rate(0)));
  }

  /// Returns the limits of the two rounds that miss at most `miss_rate` of the top k.
  std::array<float, 2> interpolate_limits(size_t k, double miss_rate) const {
    if (!is_calibrated()) return {HUGE_VALF, HUGE_VALF};
    const double level = std::min(std::log2(k), kLevelCount - 1.0);
    const size_t i = std::min(static_cast<size_t>(level), kLevelCount - 2);
    const auto interpolate = [](float a, float b, double weight) {
      return static_cast<float>(a + (double{b} - a) * weight);
    };
    const float first_limit = interpolate(first_limits[i], first_limits[i + 1], level - i);
    const double quantile = find_quantile(miss_rate);
    if (quantile >= kQuantileCount - 1) return {first_limit, HUGE_VALF};
    const auto j = static_cast<size_t>(quantile);
    const auto interpolate_level = [&](const Quantiles& limits) {
      return interpolate(limits[j], limits[j + 1], quantile - j);
    };
    return {first_limit, interpolate(interpolate_level(second_limits[i]),
                                     interpolate_level(second_limits[i + 1]), level - i)};
  }
  /// Without calibration, every list is probed.
  bool is_calibrated() const { return typical_distance > 0; }
  /// Adapts a limit to a query at `distance` from its nearest centroid. An unusually distant
  /// query's scores are spread more widely within each list, and the sample says little about it.
  float widen_limit(float limit, float distance) const {
    constexpr float kMaxRatio = 2;
    if (distance <= typical_distance) return limit;
    if (distance >= kMaxRatio * typical_distance) return HUGE_VALF;
    const float ratio = distance / typical_distance;
    return limit + std::abs(limit) * (ratio * ratio - 1);
  }
  /// Times the query's distance from a list, this is the least limit of the second round. In
  /// clustered data, the sample's hits all lie in the query's own cluster, so the measured limits
  /// are too low when a filter or a large k leads to other clusters. This one assumes that a list's
  /// scores are normal, and that a sixteenth of the rows is just beyond it.
  float compute_distance_weight(size_t k, double miss_rate, size_t row_count) const {
    return relative_spread *
           static_cast<float>(compute_normal_quantile(16 * miss_rate * k / row_count));
  }
  /// Estimates the fraction of the rows that a query like them probes.
  float estimate_probed_fraction(double miss_rate) const {
    const double quantile = find_quantile(miss_rate);
    if (!is_calibrated() || quantile >= kQuantileCount - 1) return 1;
    return probed_fractions[static_cast<size_t>(quantile)];
  }

  std::array<float, kLevelCount> first_limits = {};
  std::array<Quantiles, kLevelCount> second_limits = {};
  /// The standard deviation of a query's scores within a list, divided by the list's radius and by
  /// the query's distance from the centroid.
  float relative_spread = 0;
  /// Most sample queries are nearer than this to their nearest centroid.
  float typical_distance = 0;
  /// For the cost model, as are the next two.
  Quantiles probed_fractions = {};
  float refinements_per_hit = 10;
  float exact_scores_per_hit = 1.5F;
};

}  // namespace gnomon::search::ivf
