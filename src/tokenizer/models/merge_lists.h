#pragma once

#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/models/merge_table.h"
#include "tokenizer/vocabulary.h"

namespace gnomon::tokenizer {

/// Token pairs in merge rank order.
using MergeList = std::vector<std::pair<std::string_view, std::string_view>>;

/// Converts `merges` to ids. Throws FormatError if a token or a merge result is not in
/// `vocabulary`.
std::vector<Merge> resolve_merges(const Vocabulary& vocabulary, const MergeList& merges,
                                  std::string_view continuing_subword_prefix,
                                  size_t thread_count = 1);
/// Derives the merges of a vocabulary that lists none: one for each split of a token into two
/// tokens. `ranks` is `[id_count]`; tokens with a negative rank are excluded.
std::vector<Merge> derive_merges_from_ranks(const Vocabulary& vocabulary,
                                            std::span<const int32_t> ranks,
                                            size_t thread_count = 1);

}  // namespace gnomon::tokenizer
