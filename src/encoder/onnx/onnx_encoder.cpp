// Texts are sorted by length and split into micro-batches that need little padding and fit in
// cache. Each worker thread runs entire micro-batches, which is faster than intra-op parallelism.

#include "encoder/onnx/onnx_encoder.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <numeric>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "encoder/onnx/session.h"
#include "formats/tensor.h"

namespace gnomon::encoder {
namespace {

using onnx::ElementType;
using InputKind = Signature::InputKind;

constexpr size_t kCpuMicroBatchTokenCount = 256;
constexpr size_t kGpuMicroBatchTokenCount = 8192;

/// The texts of one session run, and the padded shape of its inputs.
struct MicroBatch {
  std::span<const size_t> text_indices;
  size_t batch_size;
  size_t sequence_length;
};

template <class T>
std::vector<char> convert_to_bytes(std::span<const int32_t> values) {
  std::vector<char> bytes(values.size() * sizeof(T));
  for (size_t i = 0; i < values.size(); ++i) {
    const auto value = static_cast<T>(values[i]);
    std::memcpy(&bytes[i * sizeof value], &value, sizeof value);
  }
  return bytes;
}

std::vector<char> convert_to_bytes(ElementType type, std::span<const int32_t> values) {
  if (type == ElementType::kInt64) return convert_to_bytes<int64_t>(values);
  if (type == ElementType::kInt32) return convert_to_bytes<int32_t>(values);
  return type == ElementType::kFloat ? convert_to_bytes<float>(values)
                                     : convert_to_bytes<uint8_t>(values);
}

class OnnxEncoder final : public Encoder {
 public:
  OnnxEncoder(std::shared_ptr<const GraphFile> file, Signature signature, OnnxSettings settings)
      : file_(std::move(file)),
        signature_(std::move(signature)),
        settings_(std::move(settings)),
        session_(*file_, settings_.device, 1) {
    if (settings_.graph.batch_size == 0)
      throw_error<InvalidArgument>("batch_size is 0, but must be positive");
    const std::vector<onnx::Dimension>& output_shape = signature_.output.shape;
    if (!output_shape.empty()) set_output_shape(output_shape.size(), output_shape.back().size);
    check_memory_limit(make_micro_batch({}, 1));
    if (hidden_size_ == 0) infer_output_shape();
  }

  size_t get_hidden_size() const override { return hidden_size_; }
  bool has_pooled_output() const override { return is_pooled_; }
  Precision get_precision() const override { return signature_.precision; }
  size_t get_max_sequence_length() const override {
    if (signature_.fixed_sequence_length > 0) return signature_.fixed_sequence_length;
    const size_t position_offset =
        signature_.find_input(InputKind::kPositionIds) != nullptr ? settings_.first_position : 0;
    return signature_.position_count > position_offset
               ? *signature_.position_count - position_offset
               : kNoLimit;
  }

  void encode(const TokenBatch& batch, const Pooling& pooling, float* output,
              ProgressCallback on_progress) const override {
    // Gather would interpret a negative id as an index from the end of the table.
    check_id_range(batch.ids, INT32_MAX, "token id");
    check_id_range(batch.type_ids, INT32_MAX, "type id");
    const size_t row_count =
        is_pooled_ ? batch.size() : pooling.get_output_row(batch, batch.size());
    std::fill_n(output, row_count * hidden_size_, 0.0F);
    std::vector<size_t> order(batch.size());
    std::iota(order.begin(), order.end(), 0);
    std::erase_if(order, [&](size_t text_index) { return batch[text_index].empty(); });
    if (settings_.graph.sort_by_length) {
      std::ranges::stable_sort(order, std::greater(),
                               [&](size_t text_index) { return batch[text_index].size(); });
    }
    const std::vector<MicroBatch> micro_batches = split_into_micro_batches(batch, order);
    const bool uses_intra_op_threads =
        !is_on_gpu() && 2 * micro_batches.size() <= settings_.thread_count;
    std::atomic<size_t> completed_count = 0;
    parallel_for(
        micro_batches.size(), uses_intra_op_threads || is_on_gpu() ? 1 : settings_.thread_count,
        [&](size_t i, size_t worker) {
          if (worker == 0) on_progress(completed_count);
          const MicroBatch& micro_batch = micro_batches[i];
          run_micro_batch(uses_intra_op_threads ? get_intra_op_session() : session_, batch,
                          micro_batch, [&](std::span<const int64_t> shape, const char* bytes) {
                            check_shape(shape, micro_batch);
                            pool_output(batch, micro_batch, bytes, pooling, output);
                          });
          completed_count += micro_batch.text_indices.size();
        });
  }

 private:
  bool is_on_gpu() const { return settings_.device.kind == Device::Kind::kCuda; }

  void set_output_shape(size_t rank, size_t hidden_size) {
    if (rank != 2 && rank != 3) {
      throw_error<FormatError>(
          "{}: output {} has {} axes; expected [batch, dimension] or [batch, sequence, dimension]",
          file_->path.native(), signature_.output.name, rank);
    }
    is_pooled_ = rank == 2;
    hidden_size_ = hidden_size;
  }

  /// Infers the output dimension from a one-token run, for a graph that does not declare it.
  void infer_output_shape() {
    const TokenId id = settings_.padding_id;
    const size_t offsets[] = {0, 1};
    const MicroBatch micro_batch = make_micro_batch({offsets, 1}, 1);
    run_micro_batch(session_, {{&id, 1}, {}, offsets, {}}, micro_batch,
                    [&](std::span<const int64_t> shape, const char*) {
                      set_output_shape(shape.size(), shape.empty() ? 0 : shape.back());
                      check_shape(shape, micro_batch);
                    });
  }

  /// A second session with intra-op parallelism, for batches with too few micro-batches to occupy
  /// the threads.
  const Session& get_intra_op_session() const {
    std::call_once(intra_op_session_flag_, [&] {
      intra_op_session_.emplace(*file_, settings_.device, settings_.thread_count);
    });
    return *intra_op_session_;
  }

  MicroBatch make_micro_batch(std::span<const size_t> text_indices, size_t max_length) const {
    return {text_indices, std::max({signature_.fixed_batch_size, text_indices.size(), size_t{1}}),
            std::max(signature_.fixed_sequence_length, max_length)};
  }

  std::vector<MicroBatch> split_into_micro_batches(const TokenBatch& batch,
                                                   std::span<const size_t> order) const {
    const auto max_batch_size = signature_.quantizes_dynamically  ? 1
                                : signature_.fixed_batch_size > 0 ? signature_.fixed_batch_size
                                                                  : settings_.graph.batch_size;
    const bool can_pad = signature_.find_input(InputKind::kAttentionMask) != nullptr ||
                         signature_.fixed_sequence_length > 0;
    std::vector<MicroBatch> micro_batches;
    while (!order.empty()) {
      size_t max_length = batch[order[0]].size();
      size_t text_count = 1;
      for (; text_count < order.size(); ++text_count) {
        const size_t token_count = batch[order[text_count]].size();
        const size_t padded_length =
            std::max({max_length, token_count, signature_.fixed_sequence_length});
        const bool is_full = max_batch_size ? text_count == *max_batch_size
                                            : (text_count + 1) * padded_length >
                                                  (is_on_gpu() ? kGpuMicroBatchTokenCount
                                                               : kCpuMicroBatchTokenCount);
        if (is_full || (!can_pad && token_count != max_length)) break;
        max_length = std::max(max_length, token_count);
      }
      check_memory_limit(
          micro_batches.emplace_back(make_micro_batch(order.first(text_count), max_length)));
      order = order.subspan(text_count);
    }
    return micro_batches;
  }

  void check_memory_limit(const MicroBatch& micro_batch) const {
    const size_t token_count =
        saturating_multiply(micro_batch.batch_size, micro_batch.sequence_length);
    const size_t bytes_per_token =
        saturating_multiply(hidden_size_ + 4 * signature_.inputs.size(), sizeof(float));
    if (saturating_multiply(token_count, bytes_per_token) > get_physical_memory_size()) {
      throw_error<InvalidArgument>(
          "{}: a micro-batch of {} by {} tokens does not fit in {} bytes of physical memory",
          file_->path.native(), micro_batch.batch_size, micro_batch.sequence_length,
          get_physical_memory_size());
    }
  }

  /// Returns [batch_size, sequence_length], row-major.
  std::vector<int32_t> build_input_values(InputKind kind, const TokenBatch& batch,
                                          const MicroBatch& micro_batch) const {
    std::vector<int32_t> values(micro_batch.batch_size * micro_batch.sequence_length,
                                kind == InputKind::kTokenIds ? settings_.padding_id : 0);
    // Padding rows are masked. With dynamic quantization they repeat the text instead, so that they
    // do not change the scale.
    const size_t filled_row_count =
        signature_.quantizes_dynamically ? micro_batch.batch_size : micro_batch.text_indices.size();
    for (size_t row = 0; row < filled_row_count; ++row) {
      const size_t text_index = micro_batch.text_indices[row % micro_batch.text_indices.size()];
      const size_t token_offset = batch.offsets[text_index];
      const size_t token_count = batch[text_index].size();
      int32_t* row_values = &values[row * micro_batch.sequence_length];
      if (kind == InputKind::kTokenIds)
        std::copy_n(&batch.ids[token_offset], token_count, row_values);
      if (kind == InputKind::kAttentionMask) std::fill_n(row_values, token_count, 1);
      if (kind == InputKind::kTypeIds && !batch.type_ids.empty())
        std::copy_n(&batch.type_ids[token_offset], token_count, row_values);
      if (kind == InputKind::kPositionIds)
        std::iota(row_values, row_values + token_count,
                  static_cast<int32_t>(settings_.first_position));
    }
    return values;
  }

  void run_micro_batch(const Session& session, const TokenBatch& batch,
                       const MicroBatch& micro_batch, Session::OutputCallback on_output) const {
    const auto batch_size = static_cast<int64_t>(micro_batch.batch_size);
    std::vector<Session::Input> inputs;
    for (const auto& [value_info, kind] : signature_.inputs) {
      Session::Input& input = inputs.emplace_back(std::string(value_info.name), value_info.type);
      if (kind == InputKind::kPastKeyValues) {
        for (const onnx::Dimension& dimension : value_info.shape)
          input.shape.push_back(static_cast<int64_t>(dimension.size));
        if (input.shape[0] == 0) input.shape[0] = batch_size;
      } else if (kind == InputKind::kUseCacheBranch) {
        input.shape.assign(value_info.shape.size(), 1);
        input.bytes = {0};
      } else {
        input.shape = {batch_size, static_cast<int64_t>(micro_batch.sequence_length)};
        input.bytes =
            convert_to_bytes(value_info.type, build_input_values(kind, batch, micro_batch));
      }
    }
    session.run(inputs, std::string(signature_.output.name), on_output);
  }

  void check_shape(std::span<const int64_t> shape, const MicroBatch& micro_batch) const {
    std::vector<size_t> expected_shape = {micro_batch.batch_size, micro_batch.sequence_length,
                                          hidden_size_};
    if (is_pooled_) expected_shape.erase(expected_shape.begin() + 1);
    if (hidden_size_ == 0 ||
        !std::ranges::equal(shape, expected_shape, [](int64_t actual, size_t expected) {
          return std::cmp_equal(actual, expected);
        })) {
      throw_error<FormatError>("{}: output {} has shape {} for {} texts of {} tokens; expected {}",
                               file_->path.native(), signature_.output.name, shape,
                               micro_batch.batch_size, micro_batch.sequence_length, expected_shape);
    }
  }

  /// `bytes`: [batch_size, sequence_length, hidden_size], or [batch_size, hidden_size] if the graph
  /// pools. Writes row `text_index` of `output` for each text of `micro_batch`.
  void pool_output(const TokenBatch& batch, const MicroBatch& micro_batch, const char* bytes,
                   const Pooling& pooling, float* output) const {
    const ElementType output_type = signature_.output.type;
    const DataType type = output_type == ElementType::kFloat     ? DataType::kF32
                          : output_type == ElementType::kFloat16 ? DataType::kF16
                                                                 : DataType::kBF16;
    const size_t row_size =
        (is_pooled_ ? 1 : micro_batch.sequence_length) * hidden_size_ * get_element_size(type);
    std::vector<float> hidden_states;
    for (const size_t text_index : micro_batch.text_indices) {
      if (is_pooled_) {
        convert_to_f32(bytes, type, {output + text_index * hidden_size_, hidden_size_});
      } else {
        hidden_states.resize(batch[text_index].size() * hidden_size_);
        convert_to_f32(bytes, type, hidden_states);
        pool_hidden_states(pooling, hidden_states.data(), batch[text_index].size(), hidden_size_,
                           hidden_size_,
                           output + pooling.get_output_row(batch, text_index) * hidden_size_);
      }
      bytes += row_size;
    }
  }

  std::shared_ptr<const GraphFile> file_;
  Signature signature_;
  OnnxSettings settings_;
  Session session_;
  size_t hidden_size_ = 0;
  bool is_pooled_ = false;
  mutable std::once_flag intra_op_session_flag_;
  mutable std::optional<Session> intra_op_session_;
};

}  // namespace

std::unique_ptr<Encoder> make_onnx_encoder(std::shared_ptr<const GraphFile> file,
                                           Signature signature, OnnxSettings settings) {
  return std::make_unique<OnnxEncoder>(std::move(file), std::move(signature), std::move(settings));
}

}  // namespace gnomon::encoder
