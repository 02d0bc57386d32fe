#pragma once

#include <span>

#include "core/function_ref.h"
#include "search/segment.h"

/// Operations that address rows by id.
namespace gnomon::search {

/// Calls `on_match` for each `ids[id_index]` that `views` contain, in ascending `view_index`.
void find_rows(const SegmentViews& views, std::span<const RowId> ids,
               FunctionRef<void(size_t view_index, uint32_t row, size_t id_index)> on_match);

/// Both omit the views that become empty.
SegmentViews apply_filter(const SegmentViews& views, const Filter& filter);
SegmentViews exclude_ids(const SegmentViews& views, std::span<const RowId> ids);

/// Returns the stored vectors, [ids.size(), dimension]. Throws InvalidArgument for an unknown id.
Matrix reconstruct_batch(const SegmentViews& views, std::span<const RowId> ids, size_t dimension,
                         size_t thread_count);
/// Throws InvalidArgument if `ids` has a duplicate, or an id that `views` contain.
void validate_new_ids(const SegmentViews& views, std::span<const RowId> ids);

}  // namespace gnomon::search
