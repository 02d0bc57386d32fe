// The pipeline of Embedder and Reranker: split into chunks, tokenize, forward, postprocess.

#include "embedder/inference.h"

#include <algorithm>
#include <atomic>
#include <mutex>

#include "core/cancellation.h"
#include "core/gpu.h"
#include "core/memory.h"

namespace gnomon::embedder {
namespace {

constexpr size_t kMaxChunkTokenCount = size_t{1} << 20;
constexpr size_t kMaxChunkSize = 8192;
/// On a GPU the first chunks are small and chunks overlap, so that it never waits for tokens.
constexpr size_t kFirstGpuChunkTokenCount = size_t{1} << 18;
constexpr size_t kConcurrentGpuChunkCount = 3;

std::vector<IndexRange> split_into_chunks(const Input& input, bool is_on_gpu) {
  std::vector<IndexRange> chunks;
  for (size_t begin = 0, end = 0, token_count = 0; end < input.size();) {
    token_count += input.estimate_token_count(end++);
    const size_t max_token_count =
        is_on_gpu ? std::min(kMaxChunkTokenCount, kFirstGpuChunkTokenCount * (chunks.size() + 1))
                  : kMaxChunkTokenCount;
    if (end < input.size() && end - begin < kMaxChunkSize && token_count < max_token_count)
      continue;
    chunks.push_back({begin, end});
    begin = end;
    token_count = 0;
  }
  return chunks;
}

void check_sequence_lengths(const Model& model, const TokenBatch& batch, IndexRange chunk) {
  const size_t limit = model.get_max_sequence_length();
  for (size_t i = 0; i < batch.size(); ++i) {
    if (batch[i].size() <= limit) continue;
    throw_error<InvalidArgument>("sequence {} has {} tokens, but the model's limit is {}",
                                 chunk.begin + i, batch[i].size(), limit);
  }
}

[[noreturn]] void throw_non_finite(const Model& model, size_t text_index) {
  throw_error<FormatError>(
      "model {} gives NaN or infinity for text {}: its weights are corrupt, or overflow their type",
      model.config.transformer.name(), text_index);
}

/// The result of a call. Concurrent chunks write disjoint rows.
class EmbeddingMatrix {
 public:
  EmbeddingMatrix(size_t row_count, size_t dimension) : dimension_(dimension) {
    host_values_.reserve(row_count * dimension);
    advise_huge_pages(host_values_.data(), row_count * dimension * sizeof(float));
  }
  explicit EmbeddingMatrix(const DeviceMatrix& matrix, size_t dimension)
      : dimension_(dimension), device_matrix_(&matrix) {}

  encoder::OutputBuffer get_rows(IndexRange rows) {
    if (device_matrix_ != nullptr)
      return {device_matrix_->values.get() + rows.begin * dimension_, true};
    // Each chunk zero-fills its own rows, so that a GPU does not wait for the whole matrix.
    const std::scoped_lock lock(mutex_);
    host_values_.resize(std::max(host_values_.size(), rows.end * dimension_));
    return {host_values_.data() + rows.begin * dimension_, false};
  }
  const DeviceMatrix& get_device_matrix() const { return *device_matrix_; }
  std::vector<float> take_host_values() { return std::move(host_values_); }

 private:
  size_t dimension_;
  const DeviceMatrix* device_matrix_ = nullptr;
  std::mutex mutex_;
  std::vector<float> host_values_;
};

class InferencePipeline {
 public:
  InferencePipeline(const Model& model, const Input& input, const EmbedOptions& options,
                    EmbeddingMatrix& output)
      : model_(model),
        input_(input),
        options_(options),
        output_(output),
        pooling_{model.postprocessor.config.pooling_modes,
                 model.config.pools_prompt ? 0 : input.count_prompt_tokens()} {}

  void run() {
    const bool is_on_gpu = model_.loaded.runtime.device.kind == Device::Kind::kCuda;
    const std::vector<IndexRange> chunks = split_into_chunks(input_, is_on_gpu);
    parallel_for(chunks.size(),
                 is_on_gpu ? std::min(model_.thread_count, kConcurrentGpuChunkCount) : 1,
                 [&](size_t index, size_t worker) { process_chunk(chunks[index], worker); });
    report_progress(0, 0);
  }

 private:
  void process_chunk(IndexRange chunk, size_t worker) {
    const auto on_progress = [&](size_t count) { report_progress(worker, count); };
    on_progress(0);
    const TokenBatch batch = input_.tokenize(chunk, model_.thread_count);
    check_sequence_lengths(model_, batch, chunk);

    const encoder::Encoder& encoder = *model_.loaded.encoder;
    const Postprocessor& postprocessor = model_.postprocessor;
    const auto* gpu_encoder = dynamic_cast<const encoder::GpuEncoder*>(&encoder);
    std::optional<size_t> non_finite_row;
    if (gpu_encoder != nullptr) {
      non_finite_row = gpu_encoder->encode_and_postprocess(
          batch,
          {pooling_, postprocessor.device_layers.get(), postprocessor.config.options,
           output_.get_rows(chunk)},
          on_progress);
    } else {
      Matrix pooled(chunk.size(), postprocessor.pooled_size);
      encoder.encode(batch, pooling_, pooled.values().data(), on_progress);
      non_finite_row = postprocess_on_host(pooled, chunk);
    }
    if (non_finite_row) throw_non_finite(model_, chunk.begin + *non_finite_row);
    completed_count_ += chunk.size();
  }

  std::optional<size_t> postprocess_on_host(const Matrix& pooled, IndexRange chunk) {
    const encoder::OutputBuffer rows = output_.get_rows(chunk);
    if (!rows.is_on_gpu)
      return model_.postprocessor.host_head->apply(pooled, rows.values, model_.thread_count);
    Matrix vectors(chunk.size(), model_.get_dimension());
    const auto non_finite_row =
        model_.postprocessor.host_head->apply(pooled, vectors.values().data(), model_.thread_count);
    copy_to_gpu(vectors.values(), output_.get_device_matrix(), chunk.begin);
    return non_finite_row;
  }

  /// Only worker 0, which is the calling thread, invokes the caller's callback.
  void report_progress(size_t worker, size_t completed_in_chunk) {
    check_cancellation(options_.stop);
    if (worker != 0 || !options_.on_progress) return;
    reported_count_ = std::max(reported_count_, completed_count_ + completed_in_chunk);
    options_.on_progress(reported_count_, input_.size());
  }

  const Model& model_;
  const Input& input_;
  const EmbedOptions& options_;
  EmbeddingMatrix& output_;
  encoder::Pooling pooling_;
  std::atomic<size_t> completed_count_ = 0;
  size_t reported_count_ = 0;
};

}  // namespace

Matrix run_inference(const Model& model, const Input& input, const EmbedOptions& options) {
  EmbeddingMatrix output(input.size(), model.get_dimension());
  InferencePipeline(model, input, options, output).run();
  return {output.take_host_values(), input.size(), model.get_dimension()};
}

TokenEmbeddings run_token_inference(const Model& model, const Input& input,
                                    const EmbedOptions& options) {
  const encoder::Encoder& encoder = *model.loaded.encoder;
  if (encoder.has_pooled_output()) {
    throw_error<InvalidArgument>(
        "model {} has no token embeddings, since it is a static model or a graph that pools its "
        "output",
        model.config.transformer.name());
  }
  const size_t hidden_size = encoder.get_hidden_size();
  std::vector<float> values;
  std::vector<size_t> offsets = {0};
  const auto report_progress = [&](size_t completed_in_chunk) {
    check_cancellation(options.stop);
    if (options.on_progress)
      options.on_progress(offsets.size() - 1 + completed_in_chunk, input.size());
  };
  for (const IndexRange chunk : split_into_chunks(input, false)) {
    report_progress(0);
    const TokenBatch batch = input.tokenize(chunk, model.thread_count);
    check_sequence_lengths(model, batch, chunk);
    values.resize((offsets.back() + batch.ids.size()) * hidden_size);
    encoder.encode(batch, {.modes = {}}, values.data() + offsets.back() * hidden_size,
                   report_progress);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!all_finite(std::span(values).subspan(offsets.back() * hidden_size,
                                                batch[i].size() * hidden_size)))
        throw_non_finite(model, chunk.begin + i);
      offsets.push_back(offsets.back() + batch[i].size());
    }
  }
  report_progress(0);
  return {Matrix(std::move(values), offsets.back(), hidden_size), offsets};
}

DeviceMatrix run_inference_on_device(const Model& model, const Input& input,
                                     const EmbedOptions& options) {
  const Device device = model.loaded.runtime.device;
  if (device.kind != Device::Kind::kCuda)
    throw_error<InvalidArgument>("on_device requires a model on a GPU, but its device is {}",
                                 device.name());
  DeviceMatrix vectors = allocate_on_gpu(input.size(), model.get_dimension(), device.ordinal);
  EmbeddingMatrix output(vectors, model.get_dimension());
  InferencePipeline(model, input, options, output).run();
  return vectors;
}

}  // namespace gnomon::embedder
