#pragma once

#include <array>
#include <cstddef>
#include <optional>

namespace gnomon::search::ivf {

struct PartitionSearch;

/// The measured miss rates of searches that use a graph, as a function of one parameter, the
/// effort. A higher effort probes more lists, expands more rows and prunes with a wider margin.
struct EffortTable {
  /// The k of each level. A search for fewer hits runs with the first.
  static constexpr std::array<size_t, 3> kLevels = {8, 32, 128};
  /// The efforts 0, 1 and so on are measured.
  static constexpr size_t kEffortCount = 7;
  /// [level, effort]. The rates do not increase with the effort.
  using MissRates = std::array<std::array<float, kEffortCount>, kLevels.size()>;

  /// Returns the least effort that misses `miss_rate` of the top `k`, if one was measured.
  std::optional<double> find_effort(size_t k, double miss_rate) const;

  /// For queries that are held-out rows.
  MissRates row_miss_rates = {};
  /// For queries that are sums of two such rows, whose hits are in two regions of the graph.
  MissRates sum_miss_rates = {};
};

/// Makes `search` use its partition's graph. This may raise its k.
void apply_effort(double effort, PartitionSearch& search);

}  // namespace gnomon::search::ivf
