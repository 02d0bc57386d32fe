#pragma once

#include <algorithm>
#include <cstddef>

#include "core/arithmetic.h"
#include "core/function_ref.h"

namespace gnomon {

/// Converts a public `threads` option, in which 0 means all cores, to a thread count. Rejects a
/// value above 1024.
size_t resolve_thread_count(size_t requested_count);

/// Runs `task(index, worker)` for each index below `count`, on the calling thread and on up to
/// `thread_count - 1` idle threads of the process's pool. `worker` is below `thread_count`, is 0 on
/// the calling thread, and differs between concurrent tasks. The first exception cancels the
/// remaining tasks and is rethrown. Calls can be nested, concurrent, or made after a fork.
void parallel_for(size_t count, size_t thread_count,
                  FunctionRef<void(size_t index, size_t worker)> task);

struct IndexRange {
  size_t begin;
  size_t end;

  size_t size() const { return end - begin; }
};

/// As `parallel_for`, with one task for each block of up to `block_size` indices below `count`.
inline void parallel_for_blocks(size_t count, size_t block_size, size_t thread_count,
                                FunctionRef<void(IndexRange block, size_t worker)> task) {
  parallel_for(ceil_div(count, block_size), thread_count, [&](size_t block, size_t worker) {
    task({block * block_size, std::min(count, (block + 1) * block_size)}, worker);
  });
}

}  // namespace gnomon
