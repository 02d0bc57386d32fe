#include "encoder/cpu/cpu_encoder.h"

#include <algorithm>
#include <vector>

#include "core/object_pool.h"
#include "core/parallel.h"
#include "encoder/cpu/micro_batch_runner.h"
#include "encoder/micro_batches.h"

namespace gnomon::encoder {
namespace {

/// With fewer, load imbalance at the end of a batch leaves threads idle.
constexpr size_t kMicroBatchesPerThread = 4;

/// Returns the offsets of micro-batches for data parallelism, as `split_into_micro_batches`.
/// Returns none if those cannot keep each thread busy, and the threads must share each operation
/// instead.
std::vector<size_t> split_for_data_parallelism(const TokenBatch& batch, size_t target_size,
                                               size_t thread_count) {
  const size_t token_count = batch.ids.size();
  const size_t tokens_per_thread = token_count / thread_count;
  if (tokens_per_thread >= kMicroBatchesPerThread * target_size)
    return split_into_micro_batches(batch, target_size);
  if (tokens_per_thread < cpu::kBlockRows) return {};
  // Fewer micro-batches suffice if their sizes are even, which requires short sequences.
  for (size_t sequence = 0; sequence < batch.size(); ++sequence) {
    if (batch[sequence].size() * kMicroBatchesPerThread > tokens_per_thread) return {};
  }
  // Cores differ in speed, so several small micro-batches for each are better than one.
  const size_t count =
      thread_count * std::min(kMicroBatchesPerThread, ceil_div(tokens_per_thread, target_size / 2));
  std::vector<size_t> offsets(count + 1, batch.size());
  for (size_t i = 0; i < count; ++i) {
    offsets[i] =
        std::ranges::lower_bound(batch.offsets, i * token_count / count) - batch.offsets.begin();
  }
  offsets.erase(std::ranges::unique(offsets).begin(), offsets.end());
  return offsets;
}

class CpuEncoder final : public Encoder {
 public:
  CpuEncoder(Transformer model, Precision precision, size_t thread_count)
      : model_(std::move(model), precision, thread_count),
        thread_count_(thread_count),
        workspaces_({.max_idle_count = thread_count}) {}

  size_t get_hidden_size() const override { return model_.source.get_output_size(); }
  size_t get_max_sequence_length() const override { return model_.source.max_sequence_length; }
  Precision get_precision() const override { return model_.precision; }

  void encode(const TokenBatch& batch, const Pooling& pooling, float* output,
              ProgressCallback on_progress) const override {
    model_.source.check_ids(batch);
    const size_t target_size = select_micro_batch_size(batch, pooling);
    auto batch_offsets = split_for_data_parallelism(batch, target_size, thread_count_);
    const bool is_data_parallel = !batch_offsets.empty();
    if (!is_data_parallel)
      batch_offsets = split_into_micro_batches(batch, target_size * thread_count_ / 2);
    std::atomic<size_t> completed_count = 0;
    cpu::Profiler profiler;
    const auto run_micro_batch = [&](size_t index, size_t worker, size_t thread_count) {
      if (worker == 0) on_progress(completed_count);
      const IndexRange sequences{batch_offsets[index], batch_offsets[index + 1]};
      const auto workspace =
          acquire_workspace(batch.offsets[sequences.end] - batch.offsets[sequences.begin]);
      cpu::MicroBatchRunner runner(model_, batch, sequences, pooling, *workspace, thread_count,
                                   profiler);
      run_forward_pass(runner, model_.layers);
      runner.apply_pooling(output);
      completed_count += sequences.size();
    };
    // A long sequence runs on all threads, which balances the load and needs only one workspace.
    std::vector<size_t> short_indices;
    for (size_t i = 0; i + 1 < batch_offsets.size(); ++i) {
      if (is_data_parallel && batch[batch_offsets[i]].size() < kMinLongSequenceLength) {
        short_indices.push_back(i);
      } else {
        run_micro_batch(i, 0, thread_count_);
      }
    }
    parallel_for(short_indices.size(), thread_count_,
                 [&](size_t i, size_t worker) { run_micro_batch(short_indices[i], worker, 1); });
    profiler.print_report(batch.ids.size());
  }

 private:
  static constexpr size_t kMinLongSequenceLength = 1024;

  /// A shared prefix is computed once for each micro-batch, so it calls for larger ones.
  size_t select_micro_batch_size(const TokenBatch& batch, const Pooling& pooling) const {
    const size_t shared_count =
        cpu::count_shared_tokens(model_.source, batch, {0, batch.size()}, pooling);
    return std::clamp<size_t>(32 * shared_count, cpu::kChunkRowCount, 2048);
  }

  ObjectPool<cpu::Workspace>::Lease acquire_workspace(size_t token_count) const {
    // The workspace of a much longer sequence is replaced, to release its memory.
    const size_t max_capacity = 2 * std::max(token_count, thread_count_ * 2048);
    return workspaces_.acquire(
        [&] { return std::make_unique<cpu::Workspace>(model_, std::max<size_t>(token_count, 1)); },
        [&](const cpu::Workspace& workspace) {
          return workspace.row_capacity >= token_count && workspace.row_capacity <= max_capacity;
        });
  }

  cpu::PackedModel model_;
  size_t thread_count_;
  mutable ObjectPool<cpu::Workspace> workspaces_;
};

}  // namespace

std::unique_ptr<Encoder> make_cpu_encoder(Transformer model, Precision precision,
                                          size_t thread_count) {
  return std::make_unique<CpuEncoder>(std::move(model), precision, thread_count);
}

}  // namespace gnomon::encoder
