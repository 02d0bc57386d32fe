#include "search/ivf/graph.h"

#include "search/ivf/partition.h"

namespace gnomon::search::ivf {

bool Graph::can_represent(const Partition& partition) {
  // Bounds the build time, and the memory of all graphs of an index with many more rows.
  constexpr size_t kMaxSlotCount = size_t{1} << 22;
  // The sums of `score_nodes` must fit in 16 bits.
  constexpr size_t kMaxGraphDimension = 2048;
  return partition.rows.size() <= kMaxSlotCount && partition.dimension <= kMaxGraphDimension &&
         partition.get_list_count() <= UINT16_MAX;
}

Graph::Graph(const Partition& partition, std::span<const uint8_t> degrees)
    : node_size_(get_node_size(partition.layout)),
      edge_bit_count_(get_edge_bit_count(degrees.size())),
      nodes_(degrees.size() * node_size_) {
  for (size_t list = 0; list < partition.get_list_count(); ++list) {
    const auto [begin_slot, end_slot] = partition.get_list_slots(list);
    block_lists_.resize(end_slot / kBlockRowCount, list);
    for (size_t slot = begin_slot; slot < end_slot; ++slot) {
      const size_t lane = slot % kBlockRowCount;
      const BlockHeader& header = partition.get_block_header(slot);
      const Node node{header.offsets[lane], header.factors[lane],
                      static_cast<uint32_t>(edge_count_), degrees[slot]};
      std::memcpy(&nodes_[slot * node_size_], &node, sizeof node);
      edge_count_ += node.degree;

      const uint8_t* block_signs = partition.get_block(slot / kBlockRowCount) +
                                   sizeof(BlockHeader) + CodeLayout::get_sign_byte(lane);
      const auto get_nibble = [&](size_t group) {
        return block_signs[16 * group] >> CodeLayout::get_sign_shift(lane) & 0xF;
      };
      uint8_t* signs = &nodes_[slot * node_size_ + sizeof node];
      for (size_t span = 0; span < partition.layout.group_count; span += kSpanGroupCount) {
        for (size_t group = span; group < span + 16; ++group)
          *signs++ = get_nibble(group) | get_nibble(group + 16) << 4;
      }
    }
  }
  edges_ = AlignedArray<uint8_t>(get_edge_byte_count(edge_count_, degrees.size()));
}

void Graph::set_neighbor(size_t edge, uint32_t slot) {
  uint8_t* address = &edges_[edge * edge_bit_count_ / 8];
  uint32_t word = 0;
  std::memcpy(&word, address, sizeof word);
  word |= slot << (edge * edge_bit_count_ % 8);
  std::memcpy(address, &word, sizeof word);
}

}  // namespace gnomon::search::ivf
