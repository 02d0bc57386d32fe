#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "core/errors.h"
#include "core/function_ref.h"
#include "encoder/output_config.h"
#include "encoder/pooling.h"
#include "gnomon/precision.h"
#include "gnomon/tokens.h"

namespace gnomon::encoder {

/// Invoked on the calling thread with the number of completed sequences. It cancels by throwing.
using ProgressCallback = FunctionRef<void(size_t completed_count)>;

/// Maps token ids to pooled hidden states. Thread-safe.
class Encoder {
 public:
  virtual ~Encoder() = default;

  virtual size_t get_hidden_size() const = 0;
  /// In tokens, or kNoLimit.
  virtual size_t get_max_sequence_length() const = 0;
  virtual Precision get_precision() const = 0;
  /// If true, `encode` ignores `pooling`, and writes `get_hidden_size()` values for each sequence.
  virtual bool has_pooled_output() const { return false; }

  /// `output` is [pooling.get_output_row(batch, batch.size()), hidden_size]. No sequence may exceed
  /// `get_max_sequence_length()`.
  virtual void encode(const TokenBatch& batch, const Pooling& pooling, float* output,
                      ProgressCallback on_progress) const = 0;
};

/// [batch.size(), dimension] values in host or device memory.
struct OutputBuffer {
  float* values;
  bool is_on_gpu;
};

/// The layers of an OutputConfig, in the memory of one GPU.
class DeviceOutputLayers {
 public:
  virtual ~DeviceOutputLayers() = default;
};

/// What a GPU computes from the hidden states, and where it writes the result.
struct GpuRequest {
  const Pooling& pooling;
  /// From the same encoder's `upload_output_layers`, or null for none.
  const DeviceOutputLayers* layers;
  OutputOptions options;
  OutputBuffer output;
};

/// An encoder that can also run an OutputConfig on its device.
class GpuEncoder : public Encoder {
 public:
  virtual std::unique_ptr<DeviceOutputLayers> upload_output_layers(
      const OutputConfig& config) const = 0;
  /// Returns the index of a sequence whose vector is not finite, if there is one.
  virtual std::optional<size_t> encode_and_postprocess(const TokenBatch& batch,
                                                       const GpuRequest& request,
                                                       ProgressCallback on_progress) const = 0;

  void encode(const TokenBatch& batch, const Pooling& pooling, float* output,
              ProgressCallback on_progress) const final {
    const OutputOptions options{false, pooling.modes.size() * get_hidden_size(), false};
    encode_and_postprocess(batch, {pooling, nullptr, options, {output, false}}, on_progress);
  }
};

/// Rejects an id that is not below `row_count`. `id_name` describes it in the message.
inline void check_id_range(std::span<const int32_t> ids, size_t row_count,
                           std::string_view id_name) {
  for (const int32_t id : ids) {
    if (static_cast<size_t>(id) < row_count) continue;
    throw_error<InvalidArgument>("{} {} is outside the model's embedding table of {} rows", id_name,
                                 id, row_count);
  }
}

}  // namespace gnomon::encoder
