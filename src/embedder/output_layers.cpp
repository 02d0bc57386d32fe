#include "embedder/output_layers.h"

#include "core/enum_names.h"
#include "formats/safetensors.h"

namespace gnomon::embedder {
namespace {

using encoder::Activation;

constexpr EnumNames<Activation, 6> kTorchActivations = {{{"Identity", Activation::kIdentity},
                                                         {"Tanh", Activation::kTanh},
                                                         {"ReLU", Activation::kRelu},
                                                         {"Sigmoid", Activation::kSigmoid},
                                                         {"GELU", Activation::kGelu},
                                                         {"SiLU", Activation::kSilu}}};

const Safetensors& load_module_weights(const ModelFiles& files, encoder::OutputConfig& output) {
  const auto tensors = std::make_shared<Safetensors>();
  files.read_safetensors("model.safetensors", *tensors);
  output.storage.push_back(tensors);
  return *tensors;
}

}  // namespace

Activation read_activation(Json path) {
  const std::string_view text = path.string();
  if (!text.starts_with("torch."))
    path.reject(fmt::format("is {:?}, but only the activations of torch are supported", text));
  return parse_enum<FormatError>(kTorchActivations, "activation", text.substr(text.rfind('.') + 1));
}

void load_layer_norm(const ModelFiles& files, size_t input_size, encoder::OutputConfig& output) {
  const Safetensors& tensors = load_module_weights(files, output);
  output.layers.emplace_back(encoder::NormWeights{{.epsilon = 1e-5F},
                                                  input_size,
                                                  {tensors.get_tensor("norm.weight", {input_size}),
                                                   tensors.get_tensor("norm.bias", {input_size})}});
}

void load_dense(const ModelFiles& files, size_t input_size, encoder::OutputConfig& output) {
  const JsonDocument config = JsonDocument::read(files.require("config.json"));
  if (config["in_features"].unsigned_integer() != input_size) {
    config["in_features"].reject(fmt::format("is {}, but the previous module outputs {} values",
                                             config["in_features"].unsigned_integer(), input_size));
  }
  const size_t output_size = config["out_features"].unsigned_integer();
  if (output_size == 0) config["out_features"].reject("is 0, but must be positive");
  const Safetensors& tensors = load_module_weights(files, output);
  const Json activation = config["activation_function"];
  encoder::DenseLayer dense{{tensors.get_tensor("linear.weight", {output_size, input_size})},
                            activation ? read_activation(activation) : Activation::kTanh,
                            config["use_residual"].boolean_or(false)};
  if (config["bias"].boolean_or(true))
    dense.weights.bias = tensors.get_tensor("linear.bias", {output_size});
  if (dense.has_residual && output_size != input_size)
    dense.residual_proj = {tensors.get_tensor("residual.weight", {output_size, input_size})};
  output.layers.emplace_back(dense);
}

}  // namespace gnomon::embedder
