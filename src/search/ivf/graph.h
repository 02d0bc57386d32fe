#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "core/memory.h"
#include "search/ivf/codes.h"
#include "search/ivf/graph_effort.h"

namespace gnomon::search::ivf {

struct Partition;

/// A proximity graph over the slots of a partition. It is immutable once it is built or loaded.
///
/// A search reads rows in random order, so each node repeats its row's signs and factors in
/// consecutive bytes: one cache line at dimension 384. Refinements are read from the partition.
class Graph {
 public:
  static constexpr size_t kMaxDegree = 64;

  /// The signs follow. For each span of kSpanGroupCount groups they take 16 bytes, in which byte i
  /// holds group i in its low nibble and group i + 16 in its high nibble.
  struct Node {
    /// As in BlockHeader.
    float offset;
    uint32_t factors;
    uint32_t first_edge;
    uint32_t degree;
  };

  /// Whether the size and dimension of `partition` allow a graph.
  static bool can_represent(const Partition& partition);
  static size_t get_node_size(const CodeLayout& layout) {
    return round_up(sizeof(Node) + layout.group_count / 2, 32);
  }
  static size_t get_edge_bit_count(size_t slot_count) { return std::bit_width(slot_count); }
  /// The padding lets any edge be read as one word.
  static size_t get_edge_byte_count(size_t edge_count, size_t slot_count) {
    return edge_count * get_edge_bit_count(slot_count) / 8 + sizeof(uint32_t);
  }

  /// `degrees` is [slot]. The caller then fills `get_edge_bytes`, or calls `set_neighbor` once for
  /// each edge.
  Graph(const Partition& partition, std::span<const uint8_t> degrees);

  const Node& get_node(size_t slot) const {
    return *reinterpret_cast<const Node*>(&nodes_[slot * node_size_]);
  }
  size_t get_edge_count() const { return edge_count_; }
  /// Unlike Partition::find_list, this takes constant time.
  size_t get_list(size_t slot) const { return block_lists_[slot / kBlockRowCount]; }
  void prefetch_edges(const Node& node) const {
    const size_t begin = node.first_edge * edge_bit_count_ / 8 / 64 * 64;
    const size_t end = (node.first_edge + node.degree) * edge_bit_count_ / 8 + sizeof(uint32_t);
    prefetch_bytes(&edges_[begin], end - begin);
  }
  /// Calls `visit(slot)` for each neighbor of `node`.
  template <class Visit>
  void for_each_neighbor(const Node& node, const Visit& visit) const {
    const uint8_t* edges = edges_.data();
    const size_t bit_count = edge_bit_count_;
    const uint32_t mask = (1U << bit_count) - 1;
    const size_t end_bit = (size_t{node.first_edge} + node.degree) * bit_count;
    for (size_t bit = node.first_edge * bit_count; bit < end_bit; bit += bit_count) {
      uint32_t word = 0;
      std::memcpy(&word, edges + bit / 8, sizeof word);
      visit(word >> bit % 8 & mask);
    }
  }
  void set_neighbor(size_t edge, uint32_t slot);
  /// The packed edges, as they are saved.
  std::span<uint8_t> get_edge_bytes() { return {edges_.data(), edges_.size()}; }
  std::span<const uint8_t> get_edge_bytes() const { return {edges_.data(), edges_.size()}; }

  EffortTable effort_table;

 private:
  size_t node_size_;
  size_t edge_bit_count_;
  size_t edge_count_ = 0;
  AlignedArray<uint8_t> nodes_;
  std::vector<uint16_t> block_lists_;
  /// Slots of `edge_bit_count_` bits each, in the order of their source nodes.
  AlignedArray<uint8_t> edges_;
};

}  // namespace gnomon::search::ivf
