#include "encoder/cuda/weights.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "encoder/cuda/fused_forward_pass.h"
#include "encoder/relative_position_bias.h"

namespace gnomon::encoder::gpu {
namespace {

/// Bounds on the values of a row of activations. They are 0 where unknown.
struct RowBounds {
  void add_column(float bound) {
    max_magnitude = std::max(max_magnitude, bound);
    square_sum += double{bound} * bound;
  }
  float get_norm() const { return static_cast<float>(std::sqrt(square_sum)); }

  float max_magnitude = 0;
  double square_sum = 0;
};

/// Returns the largest power of two, up to 1, that keeps `bound` finite in f16. Bounds are
/// thousands of times the typical values, but f16 has 30 binades of full precision.
float get_f16_scale(float bound) {
  constexpr float kMaxMagnitude = 1 << 15;
  constexpr float kMaxExponent = 16;
  if (!(bound > kMaxMagnitude)) return 1;
  return std::exp2(-std::min(std::ceil(std::log2(bound / kMaxMagnitude)), kMaxExponent));
}

/// Returns the column of value `index` of consecutive heads, once each is padded. With RoPE, the
/// two values of a pair become adjacent, which changes no score.
size_t get_head_column(const AttentionConfig& config, size_t index, bool is_rotated) {
  const size_t offset = index % config.head_dim;
  const size_t half = config.head_dim / 2;
  return index / config.head_dim * get_qkv_layout(config).head_dim +
         (is_rotated ? offset % half * 2 + offset / half : offset);
}

/// Uploads the layers in order, folding each norm into the GEMMs that read its output.
class LayerUploader {
 public:
  LayerUploader(WeightUploader& uploader, size_t hidden_size)
      : uploader_(uploader), hidden_size_(hidden_size) {}

  DeviceLayer upload_layer(const LayerWeights& layer) {
    return {layer.config, upload_attention(layer.config.attention, layer.attention),
            upload_feed_forward(layer.config.feed_forward, layer.feed_forward),
            transform_optional(layer.per_layer_input,
                               [&](const auto& block) { return upload_per_layer_input(block); })};
  }

  std::optional<DeviceNorm> upload_norm(const std::optional<NormWeights>& norm,
                                        const IndexMap& get_column = {}) {
    return transform_optional(
        norm, [&](const auto& weights) { return uploader_.upload_norm(weights, get_column); });
  }

  /// For a GEMM that reads the residual stream through `norm`.
  LinearLayout get_input_layout(const std::optional<NormWeights>& norm, size_t output_size) const {
    return {.input_size = pad_column_count(hidden_size_),
            .output_size = pad_column_count(output_size),
            .input_norm = norm ? &*norm : deferred_norm_};
  }

  /// What the normalized branches can add to a value of the residual stream.
  float get_residual_bound() const { return residual_bound_; }

 private:
  /// Returns a bound on each output column, or zeros if the input is not normalized.
  std::vector<float> upload_input_linear(const FusedWeights& parts, LinearLayout layout,
                                         DeviceLinear& linear) {
    std::vector<ColumnGain> gains;
    layout.allows_fp8 = true;
    linear = uploader_.upload_linear(parts, layout, &gains);
    std::vector<float> bounds(gains.size());
    for (size_t i = 0; layout.input_norm != nullptr && i < gains.size(); ++i)
      bounds[i] = gains[i].get_bound(std::sqrt(static_cast<float>(hidden_size_)));
    return bounds;
  }

  /// For the GEMM that ends a block. `input_norm` bounds the L2 norm of its input.
  DeviceLinear upload_output_linear(const FusedWeights& parts, const BlockNorms<NormWeights>& norms,
                                    size_t input_size, float input_norm,
                                    const IndexMap& get_input_column = {}) {
    std::vector<ColumnGain> gains;
    DeviceLinear linear = uploader_.upload_linear(parts,
                                                  {.input_size = pad_column_count(input_size),
                                                   .output_size = pad_column_count(hidden_size_),
                                                   .get_input_column = get_input_column,
                                                   .residual_norm = deferred_norm_,
                                                   .allows_fp8 = true},
                                                  &gains);
    deferred_norm_ = norms.after_residual ? &*norms.after_residual : nullptr;
    if (!norms.after_branch) return linear;
    RowBounds bounds;
    for (const ColumnGain& gain : gains) bounds.add_column(gain.get_bound(input_norm));
    linear.output_scale = get_f16_scale(bounds.max_magnitude);
    float max_weight = 0;
    for (const float weight : HostNorm(*norms.after_branch).weight)
      max_weight = std::max(max_weight, std::abs(weight));
    residual_bound_ += max_weight * std::sqrt(static_cast<float>(hidden_size_));
    return linear;
  }

  BlockNorms<DeviceNorm> upload_norms(const BlockNorms<NormWeights>& norms) {
    return {upload_norm(norms.before_branch), upload_norm(norms.after_branch),
            upload_norm(norms.after_residual)};
  }

  AttentionBlock<DeviceLinear, DeviceNorm> upload_attention(
      const AttentionConfig& config, const AttentionBlock<FusedWeights, NormWeights>& block) {
    const QkvLayout qkv = get_qkv_layout(config);
    const IndexMap get_key_column = [&](size_t i) {
      return get_head_column(config, i, config.rope.is_enabled());
    };
    const IndexMap get_value_column = [&](size_t i) { return get_head_column(config, i, false); };
    LinearLayout layout = get_input_layout(block.norms.before_branch, qkv.get_column_count());
    layout.get_output_column = [&](size_t part, size_t row) {
      return part == 2 ? qkv.value_offset + get_value_column(row)
                       : part * qkv.key_offset + get_key_column(row);
    };
    DeviceLinear qkv_proj;
    const std::vector<float> bounds = upload_input_linear(block.qkv_proj, layout, qkv_proj);
    // The attention's output is a weighted mean of values.
    const float value_bound =
        block.value_norm ? std::sqrt(static_cast<float>(config.head_dim))
                         : *std::max_element(bounds.begin() + qkv.value_offset, bounds.end());
    return {
        upload_norms(block.norms),
        std::move(qkv_proj),
        upload_output_linear(
            block.out_proj, block.norms, qkv.key_offset,
            value_bound * std::sqrt(static_cast<float>(config.get_query_size())),
            config.head_dim == static_cast<size_t>(qkv.head_dim) ? IndexMap() : get_value_column),
        upload_norm(block.query_norm, get_key_column),
        upload_norm(block.key_norm, get_key_column),
        upload_norm(block.value_norm)};
  }

  FeedForwardBlock<DeviceLinear, DeviceNorm> upload_feed_forward(
      const FeedForwardConfig& config, const FeedForwardBlock<FusedWeights, NormWeights>& block) {
    const size_t size = pad_column_count(config.intermediate_size);
    LinearLayout layout =
        get_input_layout(block.norms.before_branch, config.is_gated ? 2 * size : size);
    const auto get_column = [&](size_t part, size_t feature) -> size_t {
      return config.is_gated ? get_gate_column(static_cast<int>(feature)) + 4 * part : feature;
    };
    layout.get_output_column = get_column;
    DeviceLinear up_proj;
    const std::vector<float> bounds = upload_input_linear(block.up_proj, layout, up_proj);
    RowBounds features;
    for (size_t i = 0; i < size; ++i)
      features.add_column(bounds[get_column(0, i)] *
                          (config.is_gated ? bounds[get_column(1, i)] : 1));
    up_proj.output_scale = get_f16_scale(features.max_magnitude);
    return {upload_norms(block.norms), std::move(up_proj),
            upload_output_linear(block.down_proj, block.norms, size, features.get_norm())};
  }

  PerLayerInputBlock<DeviceLinear, DeviceNorm> upload_per_layer_input(
      const PerLayerInputBlock<FusedWeights, NormWeights>& block) {
    const size_t size = block.embedding_norm.size;
    return {
        upload_norms(block.norms),
        uploader_.upload_linear(block.embedding_proj,
                                {pad_column_count(hidden_size_), pad_column_count(size)}),
        uploader_.upload_norm(block.embedding_norm),
        uploader_.upload_linear(block.gate_proj, get_input_layout(block.norms.before_branch, size)),
        upload_output_linear(block.out_proj, block.norms, size, 0)};
  }

  WeightUploader& uploader_;
  size_t hidden_size_;
  /// The previous block's `after_residual` norm, which the stored residual stream lacks.
  const NormWeights* deferred_norm_ = nullptr;
  float residual_bound_ = 0;
};

}  // namespace

QkvLayout get_qkv_layout(const AttentionConfig& config) {
  const size_t head_dim = std::bit_ceil(std::max<size_t>(config.head_dim, 32));
  const int key_offset = pad_column_count(config.head_count * head_dim);
  return {static_cast<int>(head_dim), key_offset,
          key_offset + pad_column_count(config.kv_head_count * head_dim)};
}

DeviceWeights::DeviceWeights(const Transformer& model, Precision linear_precision,
                             const cuda::DeviceProperties& properties, size_t thread_count)
    : precision(linear_precision) {
  WeightUploader uploader(precision, thread_count);
  token_table = uploader.upload_table(model.token_embeddings);
  type_table = uploader.upload_table(model.token_type_embeddings);
  position_table = uploader.upload_table(model.position_embeddings);
  const RelativePositionBias bias(model, kQueryTileSize);
  position_bias = uploader.upload_floats(bias.values);
  max_distance = bias.max_distance;

  LayerUploader layer_uploader(uploader, model.hidden_size);
  embedding_norm = layer_uploader.upload_norm(model.embedding_norm);
  for (const LayerWeights& layer : model.layers)
    layers.push_back(layer_uploader.upload_layer(layer));
  final_norm = layer_uploader.upload_norm(model.final_norm);
  if (model.final_proj) {
    final_proj = uploader.upload_linear(
        {*model.final_proj},
        layer_uploader.get_input_layout(model.final_norm, model.get_output_size()));
  }
  // Branches without a norm have no useful bound. Trained models reach about 1e5 in a few values.
  constexpr float kUnboundedResidual = 1 << 19;
  if (!is_post_norm(model))
    residual_scale =
        get_f16_scale(std::max(layer_uploader.get_residual_bound(), kUnboundedResidual));
  if (properties.compute_capability_major == 9 && precision == Precision::kF16 &&
      supports_fused_layers(model))
    packed_layers = pack_fused_layers(layers);
}

}  // namespace gnomon::encoder::gpu
