#include "search/id_lookup.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/errors.h"
#include "core/parallel.h"

namespace gnomon::search {
namespace {

/// Returns, for each view, the mask of its rows whose id is in `ids`. `words` is empty if none is.
std::vector<Bitmap> build_row_masks(const SegmentViews& views, std::span<const RowId> ids) {
  std::vector<Bitmap> masks(views.size(), Bitmap(0, false));
  find_rows(views, ids, [&](size_t view_index, uint32_t row, size_t /*id_index*/) {
    Bitmap& mask = masks[view_index];
    if (mask.words.empty()) mask = Bitmap(views[view_index].segment->size(), false);
    if (!mask.test(row)) mask.flip(row);
  });
  return masks;
}

/// Returns the 64 bits that start at `bit_offset`. Bits past the end of `bitmap` are zero.
uint64_t load_bitmap_word(IdBitmap bitmap, uint64_t bit_offset) {
  __uint128_t bits = 0;
  if (const size_t byte_offset = bit_offset / 8; byte_offset + sizeof bits <= bitmap.bytes.size()) {
    std::memcpy(&bits, &bitmap.bytes[byte_offset], sizeof bits);  // A constant size is inlined.
  } else if (byte_offset < bitmap.bytes.size()) {
    std::memcpy(&bits, &bitmap.bytes[byte_offset], bitmap.bytes.size() - byte_offset);
  }
  return static_cast<uint64_t>(bits >> bit_offset % 8);
}

Bitmap build_row_mask(const SegmentView& view, IdBitmap allowed_ids) {
  const Segment::IdMap& id_map = view.segment->get_id_map();
  Bitmap mask = view.row_mask ? *view.row_mask : Bitmap(id_map.ids.size(), true);
  if (id_map.slots.empty() && id_map.min_id >= 0) {
    // With ids that start at a whole byte, the first loop is vectorized.
    const size_t first_byte = std::min<size_t>(id_map.min_id / 8, allowed_ids.bytes.size());
    const std::span bytes = allowed_ids.bytes.subspan(first_byte);
    const std::span words(mask.words);
    const size_t unshifted_count =
        id_map.min_id % 8 == 0 ? std::min(words.size(), bytes.size() / 8) : 0;
    for (size_t i = 0; i < unshifted_count; ++i) {
      uint64_t word = 0;
      std::memcpy(&word, &bytes[8 * i], sizeof word);
      words[i] &= word;
    }
    for (size_t i = unshifted_count; i < words.size(); ++i)
      words[i] &= load_bitmap_word(allowed_ids, id_map.min_id + 64 * i);
    return mask;
  }
  for (size_t row = 0; row < id_map.ids.size(); ++row) {
    const auto id = static_cast<uint64_t>(id_map.ids[row]);
    const bool is_allowed =
        id / 8 < allowed_ids.bytes.size() && (allowed_ids.bytes[id / 8] >> id % 8 & 1) != 0;
    mask.words[row / 64] &= ~(uint64_t{!is_allowed} << row % 64);
  }
  return mask;
}

}  // namespace

void find_rows(const SegmentViews& views, std::span<const RowId> ids,
               FunctionRef<void(size_t, uint32_t, size_t)> on_match) {
  // The cost per id of sorting or of a binary search, in hash lookups.
  constexpr size_t kSortedLookupCost = 8;
  // With sorted ids, each segment looks up only those from its min_id to its max_id.
  std::vector<std::pair<RowId, size_t>> sorted_ids;
  const bool is_input_sorted = std::ranges::is_sorted(ids);
  if (!is_input_sorted && views.size() > kSortedLookupCost) {
    sorted_ids.reserve(ids.size());
    for (size_t i = 0; i < ids.size(); ++i) sorted_ids.emplace_back(ids[i], i);
    std::ranges::sort(sorted_ids);
  }
  const bool is_sorted = is_input_sorted || !sorted_ids.empty();
  const auto get_id = [&](size_t i) { return sorted_ids.empty() ? ids[i] : sorted_ids[i].first; };
  const auto indices = std::views::iota(size_t{0}, ids.size());
  const auto find_lower_bound = [&](RowId id) {
    return static_cast<size_t>(std::ranges::lower_bound(indices, id, {}, get_id) - indices.begin());
  };
  for (size_t view_index = 0; view_index < views.size() && !ids.empty(); ++view_index) {
    const Segment::IdMap& id_map = views[view_index].segment->get_id_map();
    const auto report_match = [&](uint32_t row, size_t i) {
      if (views[view_index].contains(row))
        on_match(view_index, row, sorted_ids.empty() ? i : sorted_ids[i].second);
    };
    const size_t begin = is_sorted ? find_lower_bound(id_map.min_id) : 0;
    const size_t lookup_limit = begin + kSortedLookupCost * id_map.ids.size();
    if (is_sorted && lookup_limit < ids.size() && get_id(lookup_limit) <= id_map.max_id) {
      // Most ids in the range belong to other segments, so search `ids` for this segment's instead.
      for (uint32_t row = 0; row < id_map.ids.size(); ++row) {
        const RowId id = id_map.ids[row];
        for (size_t i = find_lower_bound(id); i < ids.size() && get_id(i) == id; ++i)
          report_match(row, i);
      }
      continue;
    }
    for (size_t i = begin; i < ids.size() && (!is_sorted || get_id(i) <= id_map.max_id); ++i) {
      if (const auto row = id_map.find(get_id(i))) report_match(*row, i);
    }
  }
}

SegmentViews apply_filter(const SegmentViews& views, const Filter& filter) {
  if (std::holds_alternative<std::monostate>(filter)) return views;
  std::vector<Bitmap> masks;
  if (const auto* bitmap = std::get_if<IdBitmap>(&filter)) {
    for (const SegmentView& view : views) masks.push_back(build_row_mask(view, *bitmap));
  } else {
    masks = build_row_masks(views, std::get<std::span<const RowId>>(filter));
  }
  SegmentViews filtered_views;
  for (size_t i = 0; i < views.size(); ++i)
    filtered_views.push_back(SegmentView::from_mask(views[i].segment, std::move(masks[i])));
  std::erase_if(filtered_views, [](const SegmentView& view) { return view.row_count == 0; });
  return filtered_views;
}

SegmentViews exclude_ids(const SegmentViews& views, std::span<const RowId> ids) {
  const std::vector<Bitmap> excluded_rows = build_row_masks(views, ids);
  SegmentViews filtered_views = views;
  for (size_t i = 0; i < views.size(); ++i) {
    if (excluded_rows[i].words.empty()) continue;
    Bitmap mask = views[i].row_mask ? *views[i].row_mask : Bitmap(views[i].row_count, true);
    for (size_t word = 0; word < mask.words.size(); ++word)
      mask.words[word] &= ~excluded_rows[i].words[word];
    filtered_views[i] = SegmentView::from_mask(views[i].segment, std::move(mask));
  }
  std::erase_if(filtered_views, [](const SegmentView& view) { return view.row_count == 0; });
  return filtered_views;
}

Matrix reconstruct_batch(const SegmentViews& views, std::span<const RowId> ids, size_t dimension,
                         size_t thread_count) {
  constexpr size_t kMinParallelValueCount = size_t{1} << 17;
  struct RowMapping {
    std::vector<uint32_t> rows;
    std::vector<size_t> output_rows;
  };
  std::vector<RowMapping> mappings(views.size());
  std::vector<bool> is_found(ids.size());
  find_rows(views, ids, [&](size_t view_index, uint32_t row, size_t id_index) {
    mappings[view_index].rows.push_back(row);
    mappings[view_index].output_rows.push_back(id_index);
    is_found[id_index] = true;
  });
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!is_found[i]) throw_error<InvalidArgument>("id {} is not in the index", ids[i]);
  }
  Matrix vectors(ids.size(), dimension);
  parallel_for(
      views.size(), vectors.values().size() < kMinParallelValueCount ? 1 : thread_count,
      [&](size_t view_index, size_t /*worker*/) {
        const auto& [rows, output_rows] = mappings[view_index];
        if (rows.empty()) return;
        if (std::ranges::is_sorted(output_rows) &&
            output_rows.back() - output_rows[0] + 1 == output_rows.size())
          return views[view_index].segment->gather_rows(rows, vectors.row(output_rows[0]).data());
        views[view_index].segment->scatter_rows(rows, output_rows, vectors.values().data());
      });
  return vectors;
}

void validate_new_ids(const SegmentViews& views, std::span<const RowId> ids) {
  std::vector<RowId> sorted_ids(ids.begin(), ids.end());
  if (!std::ranges::is_sorted(sorted_ids)) std::ranges::sort(sorted_ids);
  if (const auto duplicate = std::ranges::adjacent_find(sorted_ids);
      duplicate != sorted_ids.end()) {
    throw_error<InvalidArgument>("id {} is given twice", *duplicate);
  }
  find_rows(views, ids, [&](size_t /*view_index*/, uint32_t /*row*/, size_t id_index) {
    throw_error<InvalidArgument>("id {} is already in the index", ids[id_index]);
  });
}

}  // namespace gnomon::search
