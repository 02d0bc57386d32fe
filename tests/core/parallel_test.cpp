#include "core/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>
#include <vector>

#include "gnomon/error.h"

namespace gnomon {
namespace {

size_t compute_nested_sum() {
  std::atomic<size_t> sum = 0;
  parallel_for(20, 4, [&](size_t outer, size_t) {
    parallel_for(50, 3, [&](size_t inner, size_t) { sum += 50 * outer + inner; });
  });
  return sum;
}

TEST(ParallelFor, ConcurrentNestedCallsRunEachTaskOnce) {
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int i = 0; i < 200; ++i) ASSERT_EQ(compute_nested_sum(), 999 * 1000 / 2);
    });
  }
}

TEST(ParallelFor, ConcurrentTasksHaveDistinctWorkerIndices) {
  std::vector<std::atomic<int>> active_task_counts(4);
  parallel_for(1000, 4, [&](size_t, size_t worker) {
    EXPECT_EQ(++active_task_counts.at(worker), 1);
    std::this_thread::yield();
    --active_task_counts.at(worker);
  });
}

TEST(ParallelFor, PropagatesExceptions) {
  const auto task = [](size_t index, size_t) {
    if (index == 37) throw Cancelled();
  };
  EXPECT_THROW(parallel_for(100, 4, task), Cancelled);
}

TEST(ParallelFor, CreatesNewThreadsAfterFork) {
  compute_nested_sum();
  const pid_t child = fork();
  if (child == 0) {
    // Each task waits for the other, so both need a thread.
    alarm(10);
    std::atomic<int> started_count = 0;
    parallel_for(2, 2, [&](size_t, size_t) {
      for (++started_count; started_count < 2;) std::this_thread::yield();
    });
    _exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace gnomon
