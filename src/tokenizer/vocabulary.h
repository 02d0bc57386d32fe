#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/buffer.h"
#include "gnomon/tokens.h"
#include "tokenizer/normalized_string.h"

namespace gnomon::tokenizer {

inline constexpr TokenId kNoToken = -1;

/// A bidirectional map between tokens and ids. Ids need not be contiguous.
class Vocabulary {
 public:
  /// Ids index dense tables, so this bounds the memory that a small file can request.
  static constexpr size_t kMaxIdCount = size_t{1} << 24;
  static void check_id(std::string_view token, size_t id);

  explicit Vocabulary(size_t expected_token_count = 0);

  /// If a token is added twice, it maps to the last id, and both ids map to it.
  void add(std::string_view token, size_t id);

  struct Entry {
    std::string_view token;
    size_t id;
  };
  /// Adds each entry in order. Faster than `add`, since it prefetches.
  void add_all(std::span<const Entry> entries);

  std::optional<TokenId> find(std::string_view token) const;
  /// Prefetches the hash slot for a later `find`.
  void prefetch(std::string_view token) const;
  /// Returns the id of `token`, or throws a FormatError that starts with `description`.
  TokenId require_id(std::string_view token, std::string_view description) const;
  bool contains(TokenId id) const {
    return static_cast<size_t>(id) < spans_.size() && spans_[id].begin != kAbsentOffset;
  }
  std::string_view operator[](TokenId id) const { return get_text(spans_[id]); }

  /// The number of distinct tokens.
  size_t size() const { return size_; }
  /// One more than the largest id.
  size_t id_count() const { return spans_.size(); }

  template <class Visitor>
  void for_each(const Visitor& visit) const {
    for (TokenId id = 0; static_cast<size_t>(id) < spans_.size(); ++id) {
      if (contains(id)) visit((*this)[id], id);
    }
  }

 private:
  static constexpr uint32_t kAbsentOffset = UINT32_MAX;
  struct Slot {
    Span text = {kAbsentOffset, kAbsentOffset};
    uint32_t hash = 0;
    TokenId id = 0;
  };

  std::string_view get_text(Span span) const {
    return {bytes_.data() + span.begin, span.end - span.begin};
  }
  size_t find_slot(std::string_view token, uint32_t hash) const;

  Buffer<char> bytes_;
  std::vector<Span> spans_;
  std::vector<Slot> slots_;
  size_t size_ = 0;
};

}  // namespace gnomon::tokenizer
