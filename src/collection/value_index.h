#pragma once

#include <span>
#include <string>
#include <vector>

#include "collection/abbreviated_key.h"
#include "collection/key_set.h"
#include "collection/value_range.h"

namespace gnomon::collection {

/// An in-memory inverted index of one field: its sorted distinct values, each with the passage keys
/// of the documents that have it.
class ValueIndex {
 public:
  struct Entry {
    std::string value;
    KeyRange keys;
  };

  ValueIndex() = default;
  /// `entries` may be in any order.
  explicit ValueIndex(std::vector<Entry> entries);

  /// Successive calls must pass values in non-decreasing order.
  void append(std::string_view value, KeyRange keys);
  /// Makes the cost of a wide range independent of its number of keys, unless a document has
  /// several values. Call it after the last `append`. All keys must be below `key_count`.
  void build_prefix_sets(RowId key_count);
  /// Inserts the keys of all values in `ranges` into `output`.
  void find_keys(std::span<const ValueRange> ranges, KeySet& output) const;

 private:
  struct Offsets {
    size_t value_offset;
    size_t key_range_offset;
  };

  std::string_view get_value(size_t index) const;
  /// Returns the index of the first value that is not less than `value`. It is fastest if that is
  /// at or shortly after `hint`.
  size_t find_lower_bound(std::string_view value, size_t hint) const;
  /// Inserts the elements [begin, end) of `key_ranges_` into `output`.
  void insert_keys(size_t begin, size_t end, KeySet& output) const;

  std::string values_;
  /// One per value.
  std::vector<AbbreviatedKey> abbreviated_keys_;
  std::vector<KeyRange> key_ranges_;
  /// One per value, and the end of the last.
  std::vector<Offsets> offsets_ = {{0, 0}};
  /// A range-encoded bitmap index: element i has the keys of the first i * `bin_size_` elements of
  /// `key_ranges_`. It may be empty.
  std::vector<KeySet> prefix_sets_;
  size_t bin_size_ = 1;
};

}  // namespace gnomon::collection
