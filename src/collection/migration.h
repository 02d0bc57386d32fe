#pragma once

#include "collection/segments.h"

namespace gnomon::collection {

/// Converts a collection of format version 1 within the caller's write transaction. Passages and
/// vectors are copied, so the model is not needed.
void migrate_version_1(Connection& connection, const VectorFormat& format, size_t thread_count);

}  // namespace gnomon::collection
