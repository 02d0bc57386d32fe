// Each row's nearest rows are found with the lists, and pruned so that its edges point in different
// directions, as in Vamana. Reverse edges are then added. The entry points come from the lists, so
// the graph needs no long edges.

#include "search/ivf/graph_builder.h"

#include <algorithm>
#include <cfloat>

#include "core/cancellation.h"
#include "search/float_mode.h"
#include "search/ivf/graph_kernels.h"
#include "search/ivf/partition_search.h"
#include "search/ivf/slot_map.h"

namespace gnomon::search::ivf {
namespace {

constexpr size_t kCandidateCount = 56;
/// The miss rate of the search for candidates.
constexpr double kCandidateMissRate = 0.1;
constexpr size_t kMaxForwardDegree = 20;

/// Returns the number of edges for which the f32 rows, ids, int8 codes, lists and graph together
/// take 1.49 times the size of the f32 rows. It may be negative.
double compute_max_edge_count(const Partition& partition) {
  const CodeLayout& layout = partition.layout;
  const size_t dimension = partition.dimension;
  const size_t row_size = sizeof(RowId) + 4 * (QuantizedVectors::get_quad_count(dimension) +
                                               QuantizedVectors::kFactorCount);
  const size_t slot_size = layout.block_size / kBlockRowCount + layout.group_count +
                           sizeof(RowReference) + Graph::get_node_size(layout);
  const size_t row_count = partition.parameters.row_count;
  const size_t used_size = row_count * row_size + partition.rows.size() * slot_size +
                           partition.get_list_count() * dimension * (sizeof(float) + 1);
  const double available_size = 0.49 * static_cast<double>(row_count * dimension * sizeof(float)) -
                                static_cast<double>(used_size);
  return 8 * available_size / static_cast<double>(Graph::get_edge_bit_count(partition.rows.size()));
}

/// The adjacency lists of a graph under construction.
class AdjacencyLists {
 public:
  explicit AdjacencyLists(size_t slot_count)
      : degrees_(slot_count), neighbors_(slot_count * Graph::kMaxDegree) {}

  std::span<const uint32_t> get_neighbors(size_t slot) const {
    return {&neighbors_[slot * Graph::kMaxDegree], degrees_[slot]};
  }
  void add_edge(size_t slot, uint32_t neighbor) {
    neighbors_[slot * Graph::kMaxDegree + degrees_[slot]++] = neighbor;
  }

  /// Reverses every node's first edge, then its second and so on, up to `max_edge_count` in total.
  void add_reverse_edges(double max_edge_count) {
    const std::vector<uint8_t> forward_degrees = degrees_;
    double edge_count = std::accumulate(degrees_.begin(), degrees_.end(), 0.0);
    for (size_t rank = 0; rank < kMaxForwardDegree; ++rank) {
      check_cancellation();
      for (uint32_t slot = 0; slot < degrees_.size() && edge_count < max_edge_count; ++slot) {
        if (rank >= forward_degrees[slot]) continue;
        const uint32_t neighbor = get_neighbors(slot)[rank];
        if (degrees_[neighbor] == Graph::kMaxDegree ||
            std::ranges::count(get_neighbors(neighbor).first(forward_degrees[neighbor]), slot) > 0)
          continue;
        add_edge(neighbor, slot);
        ++edge_count;
      }
    }
  }

  Graph create_graph(const Partition& partition) const {
    Graph graph(partition, degrees_);
    for (size_t slot = 0, edge = 0; slot < degrees_.size(); ++slot) {
      for (const uint32_t neighbor : get_neighbors(slot)) graph.set_neighbor(edge++, neighbor);
    }
    return graph;
  }

 private:
  std::vector<uint8_t> degrees_;
  /// [slot, Graph::kMaxDegree]
  AlignedArray<uint32_t> neighbors_;
};

/// Adds the edges from `slot` to those of `hits` that are not much nearer to an earlier neighbor
/// than to `slot`. `vectors` is scratch space, [kCandidateCount + 1, padded dimension].
void add_pruned_edges(const Partition& partition, const SlotMap& slot_map, uint32_t slot,
                      std::span<const Hit> hits, Matrix& vectors, AdjacencyLists& lists) {
  struct Candidate {
    float squared_distance;
    uint32_t slot;
    const float* vector;
    /// The highest ratio of `squared_distance` to the squared distance from a nearer neighbor.
    float occlusion = 0;
    size_t compared_count = 0;
  };
  const auto load_vector = [&](uint32_t source_slot, size_t index) {
    float* vector = vectors.row(index).data();
    slot_map.copy_row(source_slot, vector);
    partition.standardization.apply(vector, vector);
    return vector;
  };
  const float* origin = load_vector(slot, kCandidateCount);
  std::vector<Candidate> candidates;
  candidates.reserve(hits.size());
  for (const Hit hit : hits) {
    const auto hit_slot = static_cast<uint32_t>(hit.id());
    if (hit_slot == slot) continue;
    const float* vector = load_vector(hit_slot, candidates.size());
    candidates.push_back(
        {compute_squared_distance(origin, vector, vectors.columns()), hit_slot, vector});
  }
  std::ranges::stable_sort(candidates, {}, &Candidate::squared_distance);
  std::vector<const Candidate*> neighbors;
  neighbors.reserve(kMaxForwardDegree);
  for (const float max_occlusion : {1.0F, 1.05F, 1.1F}) {
    for (Candidate& candidate : candidates) {
      while (candidate.occlusion < max_occlusion && candidate.compared_count < neighbors.size()) {
        const Candidate* neighbor = neighbors[candidate.compared_count++];
        if (neighbor > &candidate) continue;
        const float squared_distance =
            compute_squared_distance(neighbor->vector, candidate.vector, vectors.columns());
        candidate.occlusion = std::max(candidate.occlusion,
                                       candidate.squared_distance / (squared_distance + FLT_MIN));
      }
      if (candidate.occlusion >= max_occlusion) continue;
      candidate.occlusion = HUGE_VALF;
      neighbors.push_back(&candidate);
      lists.add_edge(slot, candidate.slot);
      if (neighbors.size() == kMaxForwardDegree) return;
    }
  }
}

}  // namespace

bool should_build_graph(const Partition& partition) {
  constexpr size_t kMinRowCount = size_t{1} << 16;
  constexpr double kMinMeanDegree = 24;
  // If a query probes fewer rows, as in well separated clusters, the lists are as fast as a graph.
  constexpr double kMinProbedRowCount = 8192;
  // If it probes a larger fraction, the rows have too little structure, and the build is quadratic.
  constexpr float kMaxProbedFraction = 0.35F;
  const GapLimits& limits = partition.parameters.gap_limits;
  const auto row_count = static_cast<double>(partition.parameters.row_count);
  return partition.parameters.row_count >= kMinRowCount && Graph::can_represent(partition) &&
         compute_max_edge_count(partition) >= kMinMeanDegree * row_count &&
         limits.estimate_probed_fraction(0.01) * row_count >= kMinProbedRowCount &&
         limits.estimate_probed_fraction(kCandidateMissRate) <= kMaxProbedFraction;
}

Graph build_graph(const Partition& partition, std::span<const SegmentView> views,
                  size_t thread_count) {
  // Consecutive slots are in the same list, so their searches share most reads.
  constexpr size_t kSlotsPerTask = 128;
  const SlotMap slot_map(partition, views);
  const PartitionSearch search = slot_map.create_search(kCandidateCount, kCandidateMissRate, 1);
  AdjacencyLists lists(partition.rows.size());
  parallel_for_blocks(partition.rows.size(), kSlotsPerTask, thread_count,
                      [&](IndexRange range, size_t /*worker*/) {
                        check_cancellation();
                        const FloatModeGuard float_mode;
                        Matrix rows(range.size(), partition.dimension);
                        std::vector<uint32_t> slots;
                        std::vector<const float*> queries;
                        for (size_t slot = range.begin; slot < range.end; ++slot) {
                          if (partition.rows[slot] == kUnusedSlot) continue;
                          const std::span row = rows.row(slots.size());
                          slot_map.copy_row(slot, row.data());
                          if (!is_valid_query(partition, row)) continue;
                          slots.push_back(slot);
                          queries.push_back(row.data());
                        }
                        std::vector<std::vector<Hit>> hits(slots.size());
                        if (slots.empty() || !search_partition(search, queries, hits, [] {}))
                          return;
                        Matrix vectors(kCandidateCount + 1, partition.layout.padded_dimension);
                        std::ranges::fill(vectors.values(), 0.0F);
                        for (size_t i = 0; i < slots.size(); ++i)
                          add_pruned_edges(partition, slot_map, slots[i], hits[i], vectors, lists);
                      });
  lists.add_reverse_edges(compute_max_edge_count(partition));
  return lists.create_graph(partition);
}

Graph copy_subgraph(const Partition& source, const Partition& partition,
                    std::span<const SegmentView> views) {
  const SlotMap slot_map(partition, views);
  AdjacencyLists lists(partition.rows.size());
  for (size_t source_slot = 0; source_slot < source.rows.size(); ++source_slot) {
    const uint32_t slot = slot_map.find_slot(source.rows[source_slot]);
    if (slot == kUnusedSlot) continue;
    source.graph->for_each_neighbor(source.graph->get_node(source_slot), [&](uint32_t target) {
      if (const uint32_t neighbor = slot_map.find_slot(source.rows[target]);
          neighbor != kUnusedSlot)
        lists.add_edge(slot, neighbor);
    });
  }
  return lists.create_graph(partition);
}

}  // namespace gnomon::search::ivf
