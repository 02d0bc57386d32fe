#include "encoder/architectures/config_reader.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/enum_names.h"

namespace gnomon::encoder {
namespace {

constexpr size_t kMaxConfigSize = size_t{1} << 24;
constexpr size_t kMaxHeadDim = 512;

constexpr EnumNames<Activation, 8> kHiddenActivations = {
    {{"gelu", Activation::kGelu},
     {"gelu_python", Activation::kGelu},
     {"gelu_new", Activation::kGeluTanh},
     {"gelu_fast", Activation::kGeluTanh},
     {"gelu_pytorch_tanh", Activation::kGeluTanh},
     {"relu", Activation::kRelu},
     {"silu", Activation::kSilu},
     {"swish", Activation::kSilu}}};

class RopeReader {
 public:
  RopeReader(Json config, const RopeSettings& settings) : config_(config), settings_(settings) {}

  RopeConfig read() const {
    const size_t head_dim = settings_.head_dim;
    const double theta = read_positive(get("rope_theta"), settings_.default_theta);
    const Json type_setting = get("rope_type") ? get("rope_type") : settings_.parameters["type"];
    const std::string_view type = type_setting.string_or("default");
    const Json fraction = get("partial_rotary_factor") ? get("partial_rotary_factor")
                                                       : config_["partial_rotary_factor"];
    if (type != "proportional" && fraction.number_or(1) != 1)
      fraction.reject(fmt::format("is {}, but only 1 is supported", fraction.dump()));

    RopeConfig rope{compute_inverse_frequencies(theta, head_dim)};
    if (type == "linear" || type == "proportional") {
      divide_frequencies(rope, read_positive(get("factor"), type == "linear" ? 0 : 1));
      const double pair_count =
          std::min(read_positive(fraction, 1), 1.0) * static_cast<double>(head_dim) / 2;
      std::fill(rope.inverse_frequencies.begin() + static_cast<ptrdiff_t>(pair_count),
                rope.inverse_frequencies.end(), 0.0F);
    } else if (type == "dynamic") {
      rope.dynamic_scaling = {theta, read_positive(get("factor"), 0), settings_.max_position_count};
    } else if (type == "ntk") {
      // GTE's own code defines this type.
      require_setting(get("mixed_b"), "null");
      const double factor = read_positive(get("factor"), 0);
      rope = {compute_inverse_frequencies(theta * factor, head_dim)};
      divide_frequencies(rope, std::pow(factor, 2 / static_cast<double>(head_dim)));
    } else if (type == "yarn") {
      apply_yarn(rope, theta);
    } else if (type != "default") {
      type_setting.reject(fmt::format(
          "is {:?}, but must be one of: default, dynamic, linear, ntk, proportional, yarn", type));
    }
    return rope;
  }

 private:
  Json get(std::string_view key) const {
    return settings_.overrides[key] ? settings_.overrides[key] : settings_.parameters[key];
  }

  static void divide_frequencies(RopeConfig& rope, double divisor) {
    for (float& frequency : rope.inverse_frequencies) frequency /= static_cast<float>(divisor);
  }

  /// YaRN interpolates the positions of low frequencies, and keeps those of high ones.
  void apply_yarn(RopeConfig& rope, double theta) const {
    if (theta == 1) get("rope_theta").reject("is 1, for which yarn is undefined");
    const auto max_length = static_cast<double>(settings_.max_position_count);
    const double trained_length =
        read_positive(config_["original_max_position_embeddings"],
                      read_positive(get("original_max_position_embeddings"), max_length));
    const double factor = read_positive(get("factor"), max_length / trained_length);
    const auto compute_scale = [&](double weight) {
      return factor > 1 ? 0.1 * weight * std::log(factor) + 1 : 1;
    };
    const double mscale = get("mscale").number_or(0);
    const double mscale_all_dim = get("mscale_all_dim").number_or(0);
    rope.scale = static_cast<float>(read_positive(
        get("attention_factor"), mscale != 0 && mscale_all_dim != 0
                                     ? compute_scale(mscale) / compute_scale(mscale_all_dim)
                                     : compute_scale(1)));
    const auto head_dim = static_cast<double>(settings_.head_dim);
    const auto find_pair_index = [&](double rotation_count) {
      return head_dim * std::log(trained_length / (rotation_count * 2 * std::numbers::pi)) /
             (2 * std::log(theta));
    };
    double low = std::max(find_pair_index(read_positive(get("beta_fast"), 32)), 0.0);
    double high = std::min(find_pair_index(read_positive(get("beta_slow"), 1)), head_dim - 1);
    // The reference ignores this key in the parameters of a layer type.
    if (!settings_.is_uniform || get("truncate").boolean_or(true))
      low = std::floor(low), high = std::ceil(high);
    for (size_t i = 0; float& frequency : rope.inverse_frequencies) {
      const double ramp = std::clamp(
          (static_cast<double>(i++) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
      frequency = static_cast<float>(frequency * (ramp / factor + (1 - ramp)));
    }
  }

  Json config_;
  const RopeSettings& settings_;
};

}  // namespace

Json find_setting(Json config, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (config[key]) return config[key];
  }
  return config[*keys.begin()];
}

size_t read_size(Json setting, size_t default_size) {
  const size_t size = setting ? setting.unsigned_integer(kMaxConfigSize) : default_size;
  if (size == 0) setting.reject(fmt::format("is {}, but must be positive", setting.dump()));
  return size;
}

double read_positive(Json setting, double default_value) {
  const double value = setting.number_or(default_value);
  if (!(value > 0)) setting.reject(fmt::format("is {}, but must be positive", setting.dump()));
  return value;
}

float read_epsilon(Json setting, double default_value) {
  const double value = setting.number_or(default_value);
  if (value < 0) setting.reject(fmt::format("is {}, but must not be negative", setting.dump()));
  return static_cast<float>(value);
}

size_t read_layer_count(Json setting, size_t default_count) {
  constexpr size_t kMaxLayerCount = 1024;
  return read_size(setting, setting ? setting.unsigned_integer(kMaxLayerCount) : default_count);
}

void require_setting(Json setting, std::string_view expected) {
  if (setting && setting.dump() != expected)
    setting.reject(fmt::format("{} is not supported; expected {}", setting.dump(), expected));
}

Activation read_hidden_activation(Json setting, std::string_view default_name) {
  const std::string_view name = setting.string_or(default_name);
  for (const auto& [candidate, activation] : kHiddenActivations) {
    if (candidate == name) return activation;
  }
  setting.reject(fmt::format("{:?} is not supported; expected a form of gelu, relu or silu", name));
}

AttentionConfig read_heads(Json config, size_t hidden_size, size_t head_count,
                           size_t default_head_dim) {
  const Json setting = config["head_dim"];
  const size_t head_dim =
      read_size(setting, default_head_dim > 0 ? default_head_dim : hidden_size / head_count);
  if (head_dim % 2 != 0 || head_dim > kMaxHeadDim)
    setting.reject(fmt::format("is {}, but must be even and at most {}", head_dim, kMaxHeadDim));
  return {head_count, head_count, head_dim, 1 / std::sqrt(static_cast<float>(head_dim))};
}

size_t read_kv_head_count(Json setting, size_t default_count, size_t head_count) {
  const size_t count = read_size(setting, default_count);
  if (head_count % count != 0)
    setting.reject(fmt::format("is {}, but must divide the head count, {}", count, head_count));
  return count;
}

bool is_sliding_layer(Json config, size_t index, bool default_value) {
  const Json types = config["layer_types"];
  if (!types) return default_value;
  if (index >= types.size())
    types.reject(fmt::format("has {} entries, but there is a layer {}", types.size(), index));
  const std::string_view type = types.at(index).string();
  if (type != get_layer_type(true) && type != get_layer_type(false))
    types.reject(fmt::format("has {:?}; expected full_attention or sliding_attention", type));
  return type == get_layer_type(true);
}

Json get_layer_rope_parameters(Json config, bool is_sliding) {
  const Json parameters = config["rope_parameters"];
  if (parameters["rope_theta"] || parameters["rope_type"])
    parameters.reject("must have one object for each layer type in this architecture");
  return parameters[get_layer_type(is_sliding)];
}

RopeConfig read_rope(Json config, const RopeSettings& settings) {
  return RopeReader(config, settings).read();
}

RopeConfig read_uniform_rope(Json config, double default_theta, size_t head_dim,
                             size_t max_position_count) {
  const Json parameters =
      config[config["rope_scaling"].size() > 0 ? "rope_scaling" : "rope_parameters"];
  if (parameters[get_layer_type(false)] || parameters[get_layer_type(true)])
    parameters.reject("must not differ by layer type in this architecture");
  return read_rope(
      config, {parameters, parameters, read_positive(config["rope_theta"], default_theta), head_dim,
               max_position_count, true});
}

}  // namespace gnomon::encoder
