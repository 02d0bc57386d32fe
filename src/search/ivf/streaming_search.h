#pragma once

#include <span>
#include <vector>

#include "core/function_ref.h"
#include "search/hit.h"
#include "search/segment.h"

namespace gnomon::search::ivf {

/// Replaces each of `hits` by the top `k` of itself and the rows of `views` that reach `min_score`.
/// Unlike `search_on_cpu`, it makes neither the f32 rows nor the int8 codes of a file resident.
/// `queries` are preprocessed. `poll` is called regularly, and may throw.
void search_by_streaming(std::span<const SegmentView> views, MatrixView queries, size_t k,
                         float min_score, std::span<std::vector<Hit>> hits,
                         FunctionRef<void()> poll);

}  // namespace gnomon::search::ivf
