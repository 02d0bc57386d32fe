#include "tokenizer/models/merge_lists.h"

#include <algorithm>

#include "core/errors.h"
#include "core/parallel.h"
#include "tokenizer/unicode.h"

namespace gnomon::tokenizer {
namespace {

constexpr size_t kMergeListBlockSize = 8192;

/// Calls `visit(offset)` for each offset inside `token` at which a character starts.
template <class Visitor>
void for_each_split_offset(std::string_view token, const Visitor& visit) {
  for (size_t offset = 1; offset < token.size(); ++offset) {
    if (!unicode::is_continuation_byte(token[offset])) visit(offset);
  }
}

}  // namespace

std::vector<Merge> resolve_merges(const Vocabulary& vocabulary, const MergeList& merges,
                                  std::string_view continuing_subword_prefix, size_t thread_count) {
  constexpr std::string_view kDescription = "BPE merges: token";
  constexpr size_t kPrefetchDistance = 8;
  std::vector<Merge> resolved;
  resolved.reserve(merges.size());
  advise_huge_pages(resolved.data(), merges.size() * sizeof(Merge));
  resolved.resize(merges.size());
  const bool has_unique_ids = vocabulary.size() == vocabulary.id_count();
  parallel_for_blocks(
      merges.size(), kMergeListBlockSize, thread_count, [&](IndexRange block, size_t /*worker*/) {
        TokenId id = 0;
        for (size_t i = block.begin; i < block.end; ++i) {
          const auto& [later_left, later_right] =
              merges[std::min(i + kPrefetchDistance, block.end - 1)];
          vocabulary.prefetch(later_left);
          vocabulary.prefetch(later_right);
          const auto& [left, right] = merges[i];
          const std::string_view suffix =
              right.substr(std::min(continuing_subword_prefix.size(), right.size()));
          // Merge results usually have consecutive ids, which avoids a hash lookup.
          const auto is_merged_id = [&](TokenId candidate_id) {
            if (!has_unique_ids || !vocabulary.contains(candidate_id)) return false;
            const std::string_view token = vocabulary[candidate_id];
            return token.size() == left.size() + suffix.size() && token.starts_with(left) &&
                   token.ends_with(suffix);
          };
          if (!is_merged_id(id))
            id = is_merged_id(id + 1)
                     ? id + 1
                     : vocabulary.require_id(std::string(left).append(suffix), kDescription);
          resolved[i] = {vocabulary.require_id(left, kDescription),
                         vocabulary.require_id(right, kDescription), id, static_cast<int32_t>(i)};
        }
      });
  return resolved;
}

std::vector<Merge> derive_merges_from_ranks(const Vocabulary& vocabulary,
                                            std::span<const int32_t> ranks, size_t thread_count) {
  // Each split rehashes the token, so the cost is quadratic in its size.
  constexpr size_t kMaxTokenBytes = 4096;
  const auto get_mergeable_token = [&](size_t index) -> std::string_view {
    const auto id = static_cast<TokenId>(index);
    if (!vocabulary.contains(id)) return {};
    if (vocabulary[id].size() > kMaxTokenBytes)
      throw_error<FormatError>("token {} has {} bytes, but the limit is {}", id,
                               vocabulary[id].size(), kMaxTokenBytes);
    return ranks[id] >= 0 ? vocabulary[id] : "";
  };
  std::vector<std::vector<Merge>> block_merges(ceil_div(ranks.size(), kMergeListBlockSize));
  parallel_for_blocks(
      ranks.size(), kMergeListBlockSize, thread_count, [&](IndexRange block, size_t /*worker*/) {
        std::vector<Merge> merges;
        for (size_t id = block.begin; id < block.end; ++id) {
          const std::string_view token = get_mergeable_token(id);
          const std::string_view next_token = get_mergeable_token(id + 1);
          for_each_split_offset(next_token, [&](size_t offset) {
            vocabulary.prefetch(next_token.substr(offset));
            vocabulary.prefetch(next_token.substr(0, offset));
          });
          for_each_split_offset(token, [&](size_t offset) {
            const auto right = vocabulary.find(token.substr(offset));
            const auto left = right ? vocabulary.find(token.substr(0, offset)) : std::nullopt;
            if (left && ranks[*left] >= 0 && ranks[*right] >= 0)
              merges.push_back({*left, *right, static_cast<TokenId>(id), ranks[id]});
          });
        }
        block_merges[block.begin / kMergeListBlockSize] = std::move(merges);
      });
  size_t merge_count = 0;
  for (const std::vector<Merge>& block : block_merges) merge_count += block.size();
  std::vector<Merge> merges;
  merges.reserve(merge_count);
  for (const std::vector<Merge>& block : block_merges)
    merges.insert(merges.end(), block.begin(), block.end());
  return merges;
}

}  // namespace gnomon::tokenizer
