#include "encoder/cuda/cuda_encoder.h"

#include <atomic>
#include <mutex>

#include "core/object_pool.h"
#include "core/parallel.h"
#include "encoder/cuda/micro_batch_runner.h"
#include "encoder/cuda/pooling.h"
#include "encoder/micro_batches.h"

namespace gnomon::encoder {
namespace {

using gpu::MicroBatchRunner;

/// The copies and final kernels of one micro-batch overlap the next one's computation.
constexpr size_t kMaxConcurrentMicroBatches = 3;

class CudaEncoder final : public GpuEncoder {
 public:
  /// `ordinal` must be the current device.
  CudaEncoder(const Transformer& model, Precision precision, int ordinal, size_t thread_count)
      : model_(model),
        ordinal_(ordinal),
        thread_count_(thread_count),
        properties_(ordinal),
        weights_(model_, precision, properties_, thread_count),
        runners_({.max_idle_count = kMaxConcurrentMicroBatches,
                  .max_leased_count = kMaxConcurrentMicroBatches}) {
    acquire_runner();  // Reports insufficient device memory at load time.
  }

  size_t get_hidden_size() const override { return model_.get_output_size(); }
  size_t get_max_sequence_length() const override { return model_.max_sequence_length; }
  Precision get_precision() const override { return weights_.precision; }

  std::unique_ptr<DeviceOutputLayers> upload_output_layers(
      const OutputConfig& config) const override {
    const cuda::DeviceGuard guard(ordinal_);
    return std::make_unique<gpu::CudaOutputLayers>(
        config.layers, config.pooling_modes.size() * get_hidden_size(), thread_count_);
  }

  std::optional<size_t> encode_and_postprocess(const TokenBatch& batch, const GpuRequest& request,
                                               ProgressCallback report_progress) const override {
    if (request.pooling.modes.size() > gpu::kMaxPoolingModeCount)
      throw_error<FormatError>("the model has {} pooling modes; the GPU supports at most {}",
                               request.pooling.modes.size(), gpu::kMaxPoolingModeCount);
    model_.check_ids(batch);
    std::atomic<size_t> non_finite_index = SIZE_MAX;
    const std::vector<size_t> batch_offsets = split_into_micro_batches(
        batch, MicroBatchRunner::get_max_token_count(properties_), gpu::kMaxSequenceCount);
    std::atomic<size_t> completed_count = 0;
    parallel_for(batch_offsets.size() - 1, std::min(thread_count_, kMaxConcurrentMicroBatches),
                 [&](size_t i, size_t worker) {
                   if (worker == 0) report_progress(completed_count);
                   const cuda::DeviceGuard guard(ordinal_);
                   std::vector<size_t> non_finite_indices = acquire_runner()->encode_sequences(
                       batch, {batch_offsets[i], batch_offsets[i + 1]}, request);
                   if (gpu::get_data_type(weights_.precision) == DataType::kF16)
                     non_finite_indices = rerun_in_f32(batch, non_finite_indices, request);
                   if (!non_finite_indices.empty()) non_finite_index = non_finite_indices[0];
                   completed_count += batch_offsets[i + 1] - batch_offsets[i];
                 });
    return non_finite_index == SIZE_MAX ? std::nullopt : std::optional(non_finite_index.load());
  }

 private:
  ObjectPool<MicroBatchRunner>::Lease acquire_runner() const {
    return runners_.acquire(
        [&] { return std::make_unique<MicroBatchRunner>(model_, weights_, properties_); });
  }

  /// An f16 overflow that affects the result propagates as NaN, within its sequence only. Reruns
  /// each consecutive range of `indices`, and returns indices that are non-finite in f32 too.
  std::vector<size_t> rerun_in_f32(const TokenBatch& batch, std::span<const size_t> indices,
                                   const GpuRequest& request) const {
    for (size_t begin = 0, end = 0; begin < indices.size(); begin = end) {
      for (++end; end < indices.size() && indices[end] == indices[end - 1] + 1;) ++end;
      auto non_finite_indices = get_f32_encoder().acquire_runner()->encode_sequences(
          batch, {indices[begin], indices[end - 1] + 1}, request);
      if (!non_finite_indices.empty()) return non_finite_indices;
    }
    return {};
  }

  const CudaEncoder& get_f32_encoder() const {
    const std::scoped_lock lock(f32_encoder_mutex_);
    if (!f32_encoder_)
      f32_encoder_ =
          std::make_unique<CudaEncoder>(model_, Precision::kF32, ordinal_, thread_count_);
    return *f32_encoder_;
  }

  Transformer model_;
  int ordinal_;
  size_t thread_count_;
  cuda::DeviceProperties properties_;
  gpu::DeviceWeights weights_;
  mutable ObjectPool<MicroBatchRunner> runners_;
  mutable std::mutex f32_encoder_mutex_;
  mutable std::unique_ptr<CudaEncoder> f32_encoder_;
};

}  // namespace

std::optional<std::string> get_cuda_unsupported_reason(const Transformer& model,
                                                       Precision precision) {
  if (precision == Precision::kInt16 || precision == Precision::kInt8)
    return fmt::format("precision {} is for the CPU; the GPU supports f16, bf16, f32 and fp8",
                       name_of(precision));
  // Smaller models are no faster in fp8, and one of them loses 0.008 in nDCG@10 on SciFact.
  constexpr size_t kMinFp8HiddenSize = 768;
  if (precision == Precision::kFp8 && model.hidden_size < kMinFp8HiddenSize)
    return fmt::format("hidden_size = {} is below fp8's minimum of {}; use f16", model.hidden_size,
                       kMinFp8HiddenSize);
  if (model.layers.empty()) return "the model has no layers";
  constexpr size_t kMaxPositionCount = size_t{1} << gpu::Token::kPositionBits;
  if (model.get_first_position() + model.max_sequence_length > kMaxPositionCount)
    return fmt::format("max_sequence_length = {} exceeds the GPU limit of {}",
                       model.max_sequence_length, kMaxPositionCount);
  if (const size_t head_dim = model.layers[0].config.attention.head_dim;
      head_dim > gpu::kMaxHeadDim)
    return fmt::format("head_dim = {} exceeds the GPU limit of {}", head_dim, gpu::kMaxHeadDim);
  return std::nullopt;
}

std::unique_ptr<Encoder> make_cuda_encoder(const Transformer& model, Precision precision,
                                           int ordinal, size_t thread_count) {
  const cuda::DeviceGuard guard(ordinal);
  if (const int major = cuda::DeviceProperties(ordinal).compute_capability_major;
      precision == Precision::kFp8 && major != 9) {
    throw_error<InvalidArgument>(
        "precision fp8 requires compute capability 9 (Hopper), but cuda:{} has {}", ordinal, major);
  }
  return std::make_unique<CudaEncoder>(
      model, precision == Precision::kAuto ? Precision::kF16 : precision, ordinal, thread_count);
}

}  // namespace gnomon::encoder
