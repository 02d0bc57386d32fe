#include "collection/value_index.h"

#include <algorithm>
#include <ranges>

namespace gnomon::collection {

ValueIndex::ValueIndex(std::vector<Entry> entries) {
  std::ranges::stable_sort(entries, {}, &Entry::value);
  for (const auto& [value, keys] : entries) append(value, keys);
}

std::string_view ValueIndex::get_value(size_t index) const {
  return {values_.data() + offsets_[index].value_offset,
          values_.data() + offsets_[index + 1].value_offset};
}

void ValueIndex::append(std::string_view value, KeyRange keys) {
  if (offsets_.size() == 1 || get_value(offsets_.size() - 2) != value) {
    values_ += value;
    abbreviated_keys_.push_back(abbreviate_value(value));
    offsets_.push_back({values_.size(), 0});
    key_ranges_.push_back(keys);
  } else if (key_ranges_.back().end == keys.first) {
    key_ranges_.back().end = keys.end;
  } else {
    key_ranges_.push_back(keys);
  }
  offsets_.back().key_range_offset = key_ranges_.size();
}

void ValueIndex::build_prefix_sets(RowId key_count) {
  constexpr size_t kMaxBinCount = 64;
  // A bin has at least one element per word of a bitmap, so that the bitmap is cheaper to read.
  bin_size_ = std::max<size_t>(key_ranges_.size() / kMaxBinCount, key_count / 64 + 1);
  if (key_ranges_.size() < bin_size_) return;
  KeySet keys(key_count);
  for (size_t index = 0; index < key_ranges_.size(); ++index) {
    if (index % bin_size_ == 0) prefix_sets_.push_back(keys);
    // The difference of two prefixes would lack a key that also has an earlier value.
    if (keys.intersects(key_ranges_[index])) return prefix_sets_.clear();
    keys.insert(key_ranges_[index]);
  }
  if (key_ranges_.size() % bin_size_ == 0) prefix_sets_.push_back(std::move(keys));
}

void ValueIndex::insert_keys(size_t begin, size_t end, KeySet& output) const {
  if (!prefix_sets_.empty() && end - begin >= 2 * bin_size_) {
    const size_t first_bin = ceil_div(begin, bin_size_), end_bin = end / bin_size_;
    output.insert_difference(prefix_sets_[end_bin], prefix_sets_[first_bin]);
    insert_keys(begin, first_bin * bin_size_, output);
    begin = end_bin * bin_size_;
  }
  for (const KeyRange keys : std::span(key_ranges_).first(end).subspan(begin)) output.insert(keys);
}

size_t ValueIndex::find_lower_bound(std::string_view value, size_t hint) const {
  const auto is_less = [&, key = abbreviate_value(value)](size_t index) {
    return abbreviated_keys_[index] != key ? abbreviated_keys_[index] < key
                                           : get_value(index) < value;
  };
  const size_t value_count = abbreviated_keys_.size();
  // An exponential search, since the next value of a sorted list is usually near.
  size_t first = hint > 0 && is_less(hint - 1) ? hint : 0, step = 1;
  for (; first + step <= value_count && is_less(first + step - 1); step *= 2) first += step;
  const auto indices = std::views::iota(first, std::min(first + step - 1, value_count));
  return first + (std::ranges::partition_point(indices, is_less) - indices.begin());
}

void ValueIndex::find_keys(std::span<const ValueRange> ranges, KeySet& output) const {
  // The keys are prefetched during the searches for the remaining ranges.
  constexpr size_t kMaxPrefetchedCount = 32;
  constexpr size_t kCountPerCacheLine = 64 / sizeof(KeyRange);
  std::vector<std::pair<size_t, size_t>> matches;
  matches.reserve(ranges.size());
  for (size_t end_index = 0; const auto& [lower, upper] : ranges) {
    const size_t first_index = find_lower_bound(lower, end_index);
    end_index = std::max(first_index, find_lower_bound(upper, first_index));
    const auto [begin, end] = matches.emplace_back(offsets_[first_index].key_range_offset,
                                                   offsets_[end_index].key_range_offset);
    for (size_t index = begin; index < std::min(end, begin + kMaxPrefetchedCount);
         index += kCountPerCacheLine)
      __builtin_prefetch(&key_ranges_[index]);
  }
  for (const auto& [begin, end] : matches) insert_keys(begin, end, output);
}

}  // namespace gnomon::collection
