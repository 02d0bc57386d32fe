#pragma once

#include <optional>

#include "encoder/layer_config.h"

/// `Linear` and `Norm` are a back end's own types.
namespace gnomon::encoder {

/// The optional norms of a residual block, which computes
///   x = after_residual(x + after_branch(branch(before_branch(x)))).
template <class Norm>
struct BlockNorms {
  std::optional<Norm> before_branch = {};
  std::optional<Norm> after_branch = {};
  std::optional<Norm> after_residual = {};
};

template <class Linear, class Norm>
struct AttentionBlock {
  BlockNorms<Norm> norms;
  Linear qkv_proj;
  Linear out_proj;
  /// These apply to each head, before RoPE.
  std::optional<Norm> query_norm = {};
  std::optional<Norm> key_norm = {};
  std::optional<Norm> value_norm = {};
};

template <class Linear, class Norm>
struct FeedForwardBlock {
  BlockNorms<Norm> norms;
  Linear up_proj;
  Linear down_proj;
};

/// EmbeddingGemma 2's third block. With the token's embedding e, its branch is
///   out_proj(activation(gate_proj(x)) * embedding_norm(embedding_proj(e))).
template <class Linear, class Norm>
struct PerLayerInputBlock {
  BlockNorms<Norm> norms;
  Linear embedding_proj;
  Norm embedding_norm;
  Linear gate_proj;
  Linear out_proj;
};

template <class Linear, class Norm>
struct Layer {
  LayerConfig config;
  AttentionBlock<Linear, Norm> attention;
  FeedForwardBlock<Linear, Norm> feed_forward;
  std::optional<PerLayerInputBlock<Linear, Norm>> per_layer_input = {};
};

template <class T, class Function>
auto transform_optional(const std::optional<T>& value, const Function& function) {
  return value ? std::optional(function(*value)) : std::nullopt;
}

/// Returns `layer` with each linear layer and norm converted, as a back end does to pack them.
template <class Linear, class Norm, class ConvertLinear, class ConvertNorm>
auto convert_layer(const Layer<Linear, Norm>& layer, const ConvertLinear& convert_linear,
                   const ConvertNorm& convert_norm) {
  using NewLinear = decltype(convert_linear(layer.attention.qkv_proj));
  using NewNorm = decltype(convert_norm(*layer.attention.key_norm));
  const auto convert_optional = [&](const auto& norm) {
    return transform_optional(norm, convert_norm);
  };
  const auto convert_norms = [&](const BlockNorms<Norm>& norms) {
    return BlockNorms<NewNorm>{convert_optional(norms.before_branch),
                               convert_optional(norms.after_branch),
                               convert_optional(norms.after_residual)};
  };
  const auto convert_input_block = [&](const PerLayerInputBlock<Linear, Norm>& block) {
    return PerLayerInputBlock<NewLinear, NewNorm>{
        convert_norms(block.norms), convert_linear(block.embedding_proj),
        convert_norm(block.embedding_norm), convert_linear(block.gate_proj),
        convert_linear(block.out_proj)};
  };
  const auto& [config, attention, feed_forward, per_layer_input] = layer;
  return Layer<NewLinear, NewNorm>{
      config,
      {convert_norms(attention.norms), convert_linear(attention.qkv_proj),
       convert_linear(attention.out_proj), convert_optional(attention.query_norm),
       convert_optional(attention.key_norm), convert_optional(attention.value_norm)},
      {convert_norms(feed_forward.norms), convert_linear(feed_forward.up_proj),
       convert_linear(feed_forward.down_proj)},
      transform_optional(per_layer_input, convert_input_block)};
}

/// The forward pass of every back end. `runner` holds the activations of one micro-batch. A back
/// end that lacks the last two operations rejects the models that need them.
template <class Runner, class Layers>
void run_forward_pass(Runner& runner, const Layers& layers) {
  runner.apply_embeddings();
  for (const auto& layer : layers) {
    runner.apply_attention(layer.config.attention, layer.attention);
    runner.apply_feed_forward(layer.config.feed_forward, layer.feed_forward);
    if constexpr (requires { &Runner::apply_per_layer_input; }) {
      if (layer.per_layer_input) runner.apply_per_layer_input(layer.config, *layer.per_layer_input);
    }
  }
  if constexpr (requires { &Runner::apply_final_layers; }) runner.apply_final_layers();
}

}  // namespace gnomon::encoder
