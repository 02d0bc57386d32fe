#pragma once

#include <string>

#include "hub/cached_commit.h"

/// Heuristics that distinguish a complete cached model from a partial download without a request to
/// the hub. A cache written by another client rarely records which optional files the repository
/// lacks.
namespace gnomon {

/// Whether the cache has the weights and every file that defines the model's pipeline.
bool is_model_cached(const CachedCommit& cache);

/// Whether a load may continue without `file`, which is not cached. `is_offline` means that the
/// user set HF_HUB_OFFLINE, as opposed to a failed request.
bool can_assume_absent(const CachedCommit& cache, const std::string& file, bool is_offline);

}  // namespace gnomon
