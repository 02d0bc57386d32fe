#pragma once

#include "collection/update_plan.h"

/// Reduces the pending files of an UpdatePlan.
namespace gnomon::collection {

/// Marks a pending text file as unchanged if its text has the stored hash, as after `touch`, a
/// checkout or a copy of the tree. That is far cheaper than splitting it again. Reads at most
/// `max_size` bytes in all.
void verify_touched_files(UpdatePlan& plan, size_t max_size, size_t thread_count,
                          const std::stop_token& stop);

/// Defers the pending files that exceed the limits in `options`, and returns their count.
size_t defer_excess_files(UpdatePlan& plan, const RefreshOptions& options);

/// Returns the number of new, modified and obsolete files, for a plan that cannot be run.
size_t count_outdated_files(const UpdatePlan& plan);

}  // namespace gnomon::collection
