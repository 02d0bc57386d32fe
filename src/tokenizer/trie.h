#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/buffer.h"
#include "core/memory.h"
#include "gnomon/tokens.h"
#include "tokenizer/normalized_string.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {

/// A trie for common-prefix search, with one edge per character. Nodes are stored in a hash table
/// keyed by their entire prefix, so a node's address does not depend on loading its parent, and the
/// cache misses of a traversal overlap.
class Trie {
 public:
  struct Entry {
    std::string_view token;
    TokenId id;
  };
  struct Match {
    size_t end = 0;  ///< 0 if there is no match.
    TokenId id = 0;
  };

  Trie() : Trie(std::span<const Entry>()) {}
  /// A duplicate token keeps its last id.
  explicit Trie(std::span<const Entry> entries);

  /// The matches of a batch of queries, as one linked list for each query.
  struct MatchLists {
    static constexpr size_t kMaxQueryCount = 256;
    static constexpr uint32_t kNoMatch = UINT32_MAX;
    struct Element {
      uint32_t end;
      TokenId id;
      uint32_t next_index;
    };

    std::array<uint32_t, kMaxQueryCount> first_indices;
    Buffer<Element> elements;
  };

  /// Finds the tokens that are a prefix of each of `queries`, which are at most kMaxQueryCount
  /// non-empty spans of `text`. The traversals advance in lockstep, so their cache misses overlap.
  void find_prefix_matches(const char* text, std::span<const Span> queries,
                           MatchLists& matches) const;

  Match find_longest_match(std::string_view text, size_t offset) const {
    Match longest_match;
    uint64_t hash = 0;
    for (size_t parent = kRoot; offset < text.size();) {
      const auto [code_point, size] = unicode::decode_character(text, offset);
      hash = extend_hash(hash, code_point);
      parent = find_slot(hash, make_edge_key(parent, code_point));
      const Node& node = nodes_[parent];
      offset += size;
      if (node.id_plus_one != 0) longest_match = {offset, node.id_plus_one - 1};
      if (node.child_mask == 0) break;
    }
    return longest_match;
  }

 private:
  static constexpr size_t kRoot = UINT32_MAX;
  struct Node {
    uint64_t edge_key;    // 0 for an empty slot.
    TokenId id_plus_one;  // 0 unless the node ends a token.
    uint32_t child_mask;  // The union of `get_child_bit` over the outgoing edges.
  };

  static uint32_t get_child_bit(char32_t code_point) { return uint32_t{1} << code_point % 32; }
  static uint64_t extend_hash(uint64_t hash, char32_t code_point) {
    return (std::rotl(hash, 23) + code_point + 1) * 0x9E3779B97F4A7C15;
  }
  static uint64_t make_edge_key(size_t parent, char32_t code_point) {
    return parent << 32 | (code_point + 1);
  }
  size_t find_slot(uint64_t hash, uint64_t edge_key) const {
    size_t slot = hash >> hash_shift_;
    while (nodes_[slot].edge_key != edge_key && nodes_[slot].edge_key != 0)
      slot = (slot + 1) & slot_mask_;
    return slot;
  }
  void prefetch_path(std::string_view token) const;
  bool try_build(std::span<const Entry> entries, size_t slot_count);

  AlignedArray<Node> nodes_;
  size_t slot_mask_ = 0;
  int hash_shift_ = 0;
};

}  // namespace gnomon::tokenizer
