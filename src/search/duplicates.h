#pragma once

#include "search/device_selection.h"

namespace gnomon::search {

/// Implements Index::find_duplicates.
std::vector<std::vector<RowId>> find_duplicates(const ResidentSnapshot& snapshot,
                                                const RangeSearchOptions& options);

}  // namespace gnomon::search
