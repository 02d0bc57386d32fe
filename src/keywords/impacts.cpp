#include "keywords/impacts.h"

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "keywords/bm25.h"

namespace gnomon::keywords {
namespace {

/// A term gets dense impacts if it is in at least 1 / kCommonTermDivisor of a segment's rows.
constexpr size_t kCommonTermDivisor = 8;

/// Returns the element of the sorted `values` that has `key`, or null. It gallops from
/// `start_index`, which saves most of a binary search's cache misses if that is a good estimate.
template <class T, class Key>
const T* find_near(std::span<const T> values, size_t start_index, Key key, Key T::* key_member) {
  size_t begin = start_index, end = start_index;
  for (size_t step = 2; begin > 0 && values[begin - 1].*key_member >= key; step *= 2)
    end = std::exchange(begin, begin - std::min(step, begin));
  for (size_t step = 2; end < values.size() && values[end].*key_member < key; step *= 2)
    begin = std::exchange(end, std::min(end + step, values.size()));
  const auto position =
      std::ranges::lower_bound(values.begin() + begin, values.begin() + end, key, {}, key_member);
  return position != values.end() && *position.*key_member == key ? &*position : nullptr;
}

}  // namespace

uint16_t PostingList::find_frequency(size_t row, size_t row_count) const {
  const Posting* posting = find_near(postings, row * postings.size() / row_count,
                                     static_cast<uint16_t>(row), &Posting::row);
  return posting != nullptr ? posting->frequency : 0;
}

ImpactBucket::ImpactBucket(Bucket bucket, const RowTable& rows, float length_scale)
    : bucket_(std::move(bucket)), length_scale_(length_scale) {
  bucket_.remove_erased_postings();
  impacts_.resize(bucket_.postings.size());
  std::ranges::transform(
      bucket_.postings, impacts_.begin(),
      [length_scale, term_counts = rows.term_counts.data()](Posting posting) {
        const float length_norm = compute_length_norm(length_scale, term_counts[posting.row]);
        return static_cast<uint8_t>(
            static_cast<int>(compute_term_score(kMaxImpact, posting.frequency, length_norm)) + 1);
      });
  for (size_t next_index = 0; const auto [term, end] : bucket_.entries) {
    const size_t begin = std::exchange(next_index, end);
    if ((end - begin) * kCommonTermDivisor < std::max(rows.keys.size(), kRowsPerBlock)) continue;
    DenseImpacts& dense = dense_impacts_.emplace_back(
        term, std::ranges::max(std::span(impacts_).subspan(begin, end - begin)),
        std::vector<DenseImpacts::Block>(ceil_div(rows.keys.size(), kRowsPerBlock)));
    for (size_t index = begin; index < end; ++index) {
      const size_t row = bucket_.postings[index].row;
      dense.blocks[row / kRowsPerBlock].impacts[row % kRowsPerBlock] = impacts_[index];
    }
  }
}

/// Terms are hashes, so they are distributed uniformly.
size_t ImpactBucket::estimate_entry_index(Term term) const {
  return (term >> 32) * bucket_.entries.size() >> 32;
}

void ImpactBucket::prefetch_entry(Term term) const {
  __builtin_prefetch(bucket_.entries.data() + estimate_entry_index(term));
}

PostingList ImpactBucket::find_list(Term term) const {
  const Bucket::Entry* entry =
      find_near(std::span(bucket_.entries), estimate_entry_index(term), term, &Bucket::Entry::term);
  if (entry == nullptr) return {};
  const size_t begin = entry == bucket_.entries.data() ? 0 : entry[-1].end;
  PostingList list{std::span(bucket_.postings).first(entry->end).subspan(begin),
                   impacts_.data() + begin, nullptr, length_scale_};
  const auto dense = std::ranges::find(dense_impacts_, term, &DenseImpacts::term);
  if (dense != dense_impacts_.end()) list.dense = &*dense;
  return list;
}

}  // namespace gnomon::keywords
