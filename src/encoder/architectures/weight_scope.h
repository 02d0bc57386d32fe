#pragma once

#include <fmt/format.h>

#include <string>

#include "encoder/model_weights.h"
#include "encoder/weights.h"

namespace gnomon::encoder {

/// Loads the tensors whose names start with one prefix, and checks their shapes.
class WeightScope {
 public:
  /// `prefix` is empty or ends with a dot.
  WeightScope(ModelWeights& weights, std::string prefix)
      : weights_(weights), prefix_(std::move(prefix)) {}

  /// Returns the scope of the first of `prefixes` under which the tensor `name` exists, or else the
  /// root.
  static WeightScope find(ModelWeights& weights, std::initializer_list<std::string_view> prefixes,
                          std::string_view name) {
    for (const std::string_view prefix : prefixes) {
      WeightScope scope(weights, std::string(prefix));
      if (scope.contains(name)) return scope;
    }
    return {weights, ""};
  }

  WeightScope get_child(std::string_view module) const {
    return {weights_, fmt::format("{}{}.", prefix_, module)};
  }
  WeightScope get_child(std::string_view module_list, size_t index) const {
    return get_child(fmt::format("{}.{}", module_list, index));
  }
  bool contains(std::string_view name) const {
    return weights_.get_base().contains(prefix_ + std::string(name));
  }

  Tensor load_tensor(std::string_view module, std::string_view parameter,
                     std::initializer_list<size_t> shape) const {
    return weights_.load_tensor(prefix_ + std::string(module), parameter, shape);
  }
  Tensor load_matrix(std::string_view module, size_t row_count, size_t column_count) const {
    return load_tensor(module, "weight", {row_count, column_count});
  }
  WeightAndBias load_linear(std::string_view module, size_t output_size, size_t input_size,
                            bool has_bias = true) const {
    return {load_matrix(module, output_size, input_size),
            has_bias ? load_tensor(module, "bias", {output_size}) : Tensor()};
  }
  /// Loads a linear layer whose outputs are `part_count` parts of `part_size`.
  FusedWeights load_fused_linear(std::string_view module, size_t part_count, size_t part_size,
                                 size_t input_size, bool has_bias) const {
    FusedWeights parts(part_count,
                       load_linear(module, part_count * part_size, input_size, has_bias));
    for (size_t i = 0; auto& [weight, bias] : parts) {
      weight.rows = part_size;
      weight.data += i * weight.get_bytes().size();
      if (has_bias) bias.columns = part_size;
      bias.data += i++ * bias.get_bytes().size();
    }
    return parts;
  }
  /// Checkpoints converted from TensorFlow name the parameters gamma and beta.
  NormWeights load_norm(std::string_view module, const NormConfig& config, size_t size,
                        bool has_bias = true) const {
    const bool has_gamma = get_child(module).contains("gamma");
    return {config,
            size,
            {load_tensor(module, has_gamma ? "gamma" : "weight", {size}),
             has_bias ? load_tensor(module, has_gamma ? "beta" : "bias", {size}) : Tensor()}};
  }
  /// Loads a classifier's last layer, with as many labels as the checkpoint has.
  WeightAndBias load_label_proj(std::string_view module, size_t input_size, bool has_bias) const {
    return load_linear(module, weights_.get_row_count(prefix_ + std::string(module)), input_size,
                       has_bias);
  }

 private:
  ModelWeights& weights_;
  std::string prefix_;
};

}  // namespace gnomon::encoder
