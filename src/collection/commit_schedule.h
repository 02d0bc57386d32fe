#pragma once

#include <algorithm>

#include "core/polling.h"
#include "gnomon/collection.h"

/// The pace of the calls that commit incrementally: `index` and `embed_pending`.
namespace gnomon::collection {

inline constexpr std::chrono::seconds kCommitInterval{2};
/// The bytes of text in one commit. The first commits are small, so that results appear early.
inline constexpr size_t kMinCommitTextSize = size_t{64} << 10;
inline constexpr size_t kMaxCommitTextSize = size_t{8} << 20;

/// Once a call has started, it waits at least a minute for another writer, regardless of
/// `options.wait`.
inline Clock::duration get_commit_timeout(const CollectionOptions& options,
                                          Clock::time_point start_time) {
  return std::max<Clock::duration>(options.wait,
                                   std::chrono::minutes(1) + (Clock::now() - start_time));
}

}  // namespace gnomon::collection
