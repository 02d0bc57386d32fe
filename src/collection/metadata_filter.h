#pragma once

#include <span>
#include <string>
#include <vector>

#include "collection/key_set.h"
#include "collection/value_range.h"
#include "core/function_ref.h"

namespace gnomon::collection {

/// A parsed `where` argument. docs/collections.md defines the operators.
class MetadataFilter {
 public:
  /// Returns the keys of the documents that have a value of `field` in any of `ranges`.
  using FindKeys =
      FunctionRef<KeySet(const std::string& field, std::span<const ValueRange> ranges)>;

  struct Node {
    enum class Kind { kAnd, kOr, kNot, kRanges };
    Kind kind = Kind::kAnd;
    std::vector<Node> children = {};
    std::string field = {};
    std::vector<ValueRange> ranges = {};
  };

  /// `where` is a JSON object, or empty. An empty or unknown condition is an InvalidArgument.
  explicit MetadataFilter(const std::string& where);

  bool has_conditions() const { return !root_.children.empty(); }
  /// Every set has capacity `key_count`. The result may contain keys that no document has.
  KeySet evaluate(RowId key_count, FindKeys find_keys) const;
  /// Returns the indices of the JSON objects in `metadata` that match.
  std::vector<RowId> select_metadata(std::span<const std::string_view> metadata) const;

 private:
  Node root_;
};

}  // namespace gnomon::collection
