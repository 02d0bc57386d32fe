#include "tokenizer/trie.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace gnomon::tokenizer {

Trie::Trie(std::span<const Entry> entries) {
  // Typical vocabularies have two to three nodes per token.
  size_t slot_count = std::bit_ceil(4 * entries.size() + 64);
  while (!try_build(entries, slot_count)) slot_count *= 2;
}

void Trie::prefetch_path(std::string_view token) const {
  uint64_t hash = 0;
  for (size_t offset = 0; offset < token.size();) {
    const auto [code_point, size] = unicode::decode_character(token, offset);
    hash = extend_hash(hash, code_point);
    __builtin_prefetch(&nodes_[hash >> hash_shift_]);
    offset += size;
  }
}

bool Trie::try_build(std::span<const Entry> entries, size_t slot_count) {
  constexpr size_t kPrefetchDistance = 4;
  nodes_ = AlignedArray<Node>(slot_count);
  slot_mask_ = slot_count - 1;
  hash_shift_ = 64 - std::countr_zero(slot_count);
  size_t remaining_capacity = slot_count * 5 / 8;
  for (size_t i = 0; i < entries.size(); ++i) {
    prefetch_path(entries[std::min(i + kPrefetchDistance, entries.size() - 1)].token);
    const auto& [token, id] = entries[i];
    uint64_t hash = 0;
    for (size_t parent = kRoot, offset = 0; offset < token.size();) {
      const auto [code_point, size] = unicode::decode_character(token, offset);
      hash = extend_hash(hash, code_point);
      const uint64_t edge_key = make_edge_key(parent, code_point);
      if (parent != kRoot) nodes_[parent].child_mask |= get_child_bit(code_point);
      parent = find_slot(hash, edge_key);
      Node& node = nodes_[parent];
      remaining_capacity -= node.edge_key == 0 ? 1 : 0;
      if (remaining_capacity == 0) return false;
      node.edge_key = edge_key;
      offset += size;
      if (offset == token.size()) node.id_plus_one = id + 1;
    }
  }
  return true;
}

[[gnu::flatten]] void Trie::find_prefix_matches(const char* text, std::span<const Span> queries,
                                                MatchLists& matches) const {
  struct Cursor {
    uint64_t hash;
    uint64_t edge_key;
    uint32_t offset;
    uint32_t query_index;
  };
  std::array<Cursor, MatchLists::kMaxQueryCount> cursors;
  size_t active_count = 0;
  // Appends `cursor` at its next character, unless `child_mask` rules out that edge. Branchless,
  // since the outcome is unpredictable.
  const auto advance = [&](Cursor cursor, size_t parent, uint32_t child_mask) {
    const uint32_t end = queries[cursor.query_index].end;
    const auto has_character = static_cast<uint32_t>(cursor.offset < end);
    const auto [code_point, size] =
        unicode::decode_character({text, end}, cursor.offset + has_character - 1);
    const uint64_t is_active =
        has_character & static_cast<uint32_t>((child_mask & get_child_bit(code_point)) != 0);
    const uint64_t hash = extend_hash(cursor.hash, code_point);
    __builtin_prefetch(&nodes_[(hash & -is_active) >> hash_shift_]);
    cursors[active_count] = {hash, make_edge_key(parent, code_point), cursor.offset + size,
                             cursor.query_index};
    active_count += is_active;
  };
  for (uint32_t i = 0; i < queries.size(); ++i) {
    matches.first_indices[i] = MatchLists::kNoMatch;
    advance({0, 0, queries[i].begin, i}, kRoot, UINT32_MAX);
  }
  matches.elements.clear();
  while (active_count > 0) {
    const size_t cursor_count = std::exchange(active_count, 0);
    matches.elements.prepare_append(cursor_count);
    MatchLists::Element* elements = matches.elements.data();
    auto element_count = static_cast<uint32_t>(matches.elements.size());
    for (size_t i = 0; i < cursor_count; ++i) {
      const Cursor cursor = cursors[i];
      const size_t slot = find_slot(cursor.hash, cursor.edge_key);
      const Node node = nodes_[slot];
      uint32_t& first_index = matches.first_indices[cursor.query_index];
      elements[element_count] = {cursor.offset, node.id_plus_one - 1, first_index};
      const auto is_token = static_cast<uint32_t>(node.id_plus_one != 0);
      first_index += (element_count - first_index) * is_token;
      element_count += is_token;
      advance(cursor, slot, node.child_mask);
    }
    matches.elements.set_end(elements + element_count);
  }
}

}  // namespace gnomon::tokenizer
