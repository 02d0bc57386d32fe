// Each round expands all of the best rows that are new. Each of its passes prefetches what the next
// one reads, so a round waits for memory four times, however many rows it expands.

#include "search/ivf/graph_expansion.h"

#include <hwy/contrib/sort/vqsort.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "search/ivf/graph_kernels.h"

namespace gnomon::search::ivf {
namespace {

/// A set of slots that is cleared in time proportional to its size. Each thread reuses one.
class VisitedSlots {
 public:
  void reset(size_t slot_count) {
    for (const uint32_t slot : get_slots()) words_[slot / 64] = 0;
    words_.resize(std::max(words_.size(), ceil_div(slot_count, 64)));
    count_ = 0;
  }
  /// In the order of insertion.
  std::span<const uint32_t> get_slots() const { return {slots_.data(), count_}; }

  /// Inserts the neighbors of `slot`, except those in probed lists.
  void insert_neighbors(const Graph& graph, uint32_t slot, const float* centroid_scores) {
    if (slots_.size() <= count_ + Graph::kMaxDegree)
      slots_.resize(2 * (count_ + Graph::kMaxDegree));
    uint64_t* words = words_.data();
    uint32_t* output = &slots_[count_];
    graph.for_each_neighbor(graph.get_node(slot), [&](uint32_t neighbor) {
      const uint64_t is_unprobed = centroid_scores[graph.get_list(neighbor)] > -HUGE_VALF ? 1 : 0;
      const uint64_t word = words[neighbor / 64];
      words[neighbor / 64] = word | is_unprobed << neighbor % 64;
      *output = neighbor;
      output += ~word >> neighbor % 64 & is_unprobed;
    });
    count_ = output - slots_.data();
  }

 private:
  std::vector<uint64_t> words_;
  std::vector<uint32_t> slots_;
  size_t count_ = 0;
};

}  // namespace

void expand_best_rows(const PartitionSearch& search, const PartitionQuery& query,
                      CandidateCollector& collector) {
  const Partition& partition = search.partition;
  const Graph& graph = *partition.graph;
  thread_local VisitedSlots thread_visited;
  VisitedSlots& visited = thread_visited;
  visited.reset(partition.rows.size());
  const int value_sum = std::accumulate(query.codes.values,
                                        query.codes.values + partition.layout.padded_dimension, 0);
  std::vector<uint64_t>& best_keys = collector.refined_keys;
  std::vector<uint32_t> frontier;
  frontier.reserve(search.expansion_count);
  std::vector<NodeEstimate> estimates;
  for (;;) {
    if (best_keys.size() > search.expansion_count) {
      hwy::VQSelect(best_keys.data(), best_keys.size(), search.expansion_count,
                    hwy::SortDescending());
      best_keys.resize(search.expansion_count);
    }
    // The order that VQSelect leaves depends on the instruction set.
    hwy::VQSort(best_keys.data(), best_keys.size(), hwy::SortDescending());
    frontier.clear();
    for (uint64_t& key : best_keys) {
      if ((key & RefinedKey::kExpandedFlag) != 0) continue;
      frontier.push_back(static_cast<uint32_t>(key));
      __builtin_prefetch(&graph.get_node(frontier.back()));
      key |= RefinedKey::kExpandedFlag;
    }
    if (frontier.empty()) break;
    for (const uint32_t slot : frontier) graph.prefetch_edges(graph.get_node(slot));
    const size_t old_count = visited.get_slots().size();
    for (const uint32_t slot : frontier)
      visited.insert_neighbors(graph, slot, query.centroid_scores);

    const std::span slots = visited.get_slots().subspan(old_count);
    estimates.resize(slots.size());
    score_nodes(partition, query, value_sum, search.error_margin, slots, estimates.data());
    for (size_t i = 0; i < slots.size(); ++i) {
      if (estimates[i].upper_bound > collector.get_threshold())
        collector.add_node(slots[i], estimates[i].residual_score);
    }
    collector.refine_matches();
  }
  collector.counts.graph_nodes += visited.get_slots().size();
}

}  // namespace gnomon::search::ivf
