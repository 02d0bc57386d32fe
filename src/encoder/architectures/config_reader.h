#pragma once

#include <initializer_list>
#include <string_view>

#include "encoder/layer_config.h"
#include "formats/json.h"

/// Reads the settings that several architectures' config.json have in common. Each function rejects
/// an unsupported value by name.
namespace gnomon::encoder {

/// Returns the first of `keys` that is not null, or else the first.
Json find_setting(Json config, std::initializer_list<std::string_view> keys);
/// A positive integer. The limit keeps the product of two from overflowing.
size_t read_size(Json setting, size_t default_size);
size_t read_layer_count(Json setting, size_t default_count);
double read_positive(Json setting, double default_value);
float read_epsilon(Json setting, double default_value);
/// Accepts `expected`, which is JSON text, or null.
void require_setting(Json setting, std::string_view expected);

/// From a key of transformers' ACT2FN.
Activation read_hidden_activation(Json setting, std::string_view default_name);

/// Returns a config with the usual scale and without a window or RoPE. `head_dim` defaults to
/// hidden_size / head_count if `default_head_dim` is 0.
AttentionConfig read_heads(Json config, size_t hidden_size, size_t head_count,
                           size_t default_head_dim = 0);
/// Rejects a `kv_head_count` that does not divide `head_count`.
size_t read_kv_head_count(Json setting, size_t default_count, size_t head_count);

/// Reads `layer_types[index]`. Returns `default_value` if there is no such list.
bool is_sliding_layer(Json config, size_t index, bool default_value);
inline std::string_view get_layer_type(bool is_sliding) {
  return is_sliding ? "sliding_attention" : "full_attention";
}

struct RopeSettings {
  /// Objects in the form of `rope_parameters`, which may be null. The first takes precedence.
  Json overrides;
  Json parameters;
  double default_theta;
  size_t head_dim;
  size_t max_position_count;
  /// Whether all layers share the parameters.
  bool is_uniform = false;
};
/// Returns the entry of `rope_parameters` for a layer type, which may be null.
Json get_layer_rope_parameters(Json config, bool is_sliding);
RopeConfig read_rope(Json config, const RopeSettings& settings);
/// For an architecture whose layers all have the same RoPE.
RopeConfig read_uniform_rope(Json config, double default_theta, size_t head_dim,
                             size_t max_position_count);

}  // namespace gnomon::encoder
