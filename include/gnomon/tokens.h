#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace gnomon {

using TokenId = int32_t;

/// The maximum sequence length of a model that has no limit.
inline constexpr size_t kNoLimit = SIZE_MAX;

/// A token's byte range [begin, end) in its input text; {0, 0} for a token added by the template.
struct Offset {
  size_t begin = 0;
  size_t end = 0;
  /// Whether the range refers to the second text of a pair.
  bool is_in_pair = false;
  bool operator==(const Offset&) const = default;
};

/// The encoding of one text or pair. Each array is [token_count].
struct Encoding {
  std::vector<TokenId> ids;
  std::vector<int32_t> type_ids;
  std::vector<Offset> offsets;
};

/// A ragged batch: token sequences concatenated without padding. Copies share the storage.
struct TokenBatch {
  /// [token_count].
  std::span<const TokenId> ids;
  /// [token_count], or empty if all type ids are 0.
  std::span<const int32_t> type_ids;
  /// [size() + 1], non-decreasing. Sequence i is `ids[offsets[i]]` to `ids[offsets[i + 1] - 1]`.
  std::span<const size_t> offsets;
  /// Owns the memory of the spans. Null if the caller owns it.
  std::shared_ptr<const void> storage;

  /// Returns the sequence count.
  size_t size() const { return offsets.empty() ? 0 : offsets.size() - 1; }
  std::span<const TokenId> operator[](size_t i) const {
    return ids.subspan(offsets[i], offsets[i + 1] - offsets[i]);
  }
};

}  // namespace gnomon
