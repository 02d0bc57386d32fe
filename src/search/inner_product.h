#pragma once

#include <cstddef>
#include <string_view>

#include "gnomon/index.h"
#include "search/score.h"

namespace gnomon::search {

/// Sums in the order that kAccumulatorCount specifies.
double compute_inner_product(const float* a, const float* b, size_t dimension);
/// Returns the unrounded internal score of two preprocessed vectors: the negated squared distance
/// under Metric::kL2, and otherwise the inner product. It is symmetric in `a` and `b`.
double compute_exact_score(Metric metric, const float* a, const float* b, size_t dimension);

/// Copies `vector` to `output`, which may alias it, with L2 normalization under Metric::kCosine.
/// Calls `throw_non_finite(label, index)` if it contains NaN or infinity.
void preprocess_vector(const float* vector, size_t dimension, Metric metric, float* output,
                       std::string_view label, size_t index);
/// Throws InvalidArgument. `label` is "row" or "query".
[[noreturn]] void throw_non_finite(std::string_view label, size_t index);

}  // namespace gnomon::search
