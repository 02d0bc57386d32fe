#include "encoder/lora_adapter.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/errors.h"
#include "gnomon/matrix.h"

namespace gnomon::encoder {
namespace {

constexpr std::string_view kSupportedKeys[] = {
    "base_model_name_or_path", "init_lora_weights", "lora_alpha", "peft_type", "r",
    "target_modules", "task_type", "use_dora", "use_rslora",
    // These select the modules that have tensors in the adapter's file.
    "bias", "exclude_modules", "layers_pattern", "layers_to_transform", "modules_to_save",
    // These apply to training.
    "eva_config", "inference_mode", "lora_dropout",
    // These are metadata, or apply only to layer types that the native architectures lack.
    "auto_mapping", "ensure_weight_tying", "fan_in_fan_out", "megatron_core", "peft_version",
    "qalora_group_size", "runtime_config"};

/// Initializations that leave the base weights unchanged, unlike PiSSA, OLoRA, CorDA and LoftQ.
constexpr std::string_view kSupportedInitializations[] = {"eva", "gaussian", "orthogonal"};

/// PEFT saves each disabled feature as null, false or an empty container.
bool is_enabled(Json value) {
  if (value.type() == Json::Type::kBoolean) return value.boolean();
  if (value.type() == Json::Type::kArray || value.type() == Json::Type::kObject)
    return value.size() > 0;
  return static_cast<bool>(value);
}

/// Reads `tensor` as float32, transposed if `transposes` is true.
Matrix read_factor(const Tensor& tensor, bool transposes) {
  Matrix matrix(tensor.rows, tensor.columns);
  for (size_t row = 0; row < tensor.rows; ++row) tensor.read_row(row, matrix.row(row).data());
  if (!transposes) return matrix;
  Matrix transposed(tensor.columns, tensor.rows);
  for (size_t row = 0; row < tensor.rows; ++row) {
    for (size_t column = 0; column < tensor.columns; ++column)
      transposed.row(column)[row] = matrix.row(row)[column];
  }
  return transposed;
}

/// DoRA scales each row to a learned L2 norm.
void rescale_rows(const Tensor& magnitude_tensor, std::span<float> weight) {
  const Matrix magnitudes = read_factor(magnitude_tensor, false);
  const size_t column_count = weight.size() / magnitudes.columns();
  for (size_t row = 0; row < magnitudes.columns(); ++row) {
    const std::span<float> values = weight.subspan(row * column_count, column_count);
    const double norm =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    for (float& value : values) value = static_cast<float>(value * magnitudes.values()[row] / norm);
  }
}

}  // namespace

void LoraAdapter::check_config(Json config) {
  if (config["peft_type"].string() != "LORA") {
    config["peft_type"].reject(
        fmt::format("is {}, but only LoRA adapters are supported", config["peft_type"].dump()));
  }
  for (const Json member : config) {
    if (is_enabled(member) && std::ranges::count(kSupportedKeys, member.key()) == 0)
      member.reject("is not supported in a LoRA adapter");
  }
  const Json initialization = config["init_lora_weights"];
  if (initialization.type() == Json::Type::kString &&
      std::ranges::count(kSupportedInitializations, initialization.string()) == 0) {
    initialization.reject(fmt::format("is {}, which modifies the base weights and is not supported",
                                      initialization.dump()));
  }
  if (config["r"].unsigned_integer_or(1) == 0) config["r"].reject("is 0, but must be positive");
}

LoraAdapter::LoraAdapter(JsonDocument config, const ModelFiles& files, std::string_view prefix)
    : config_(std::move(config)), prefix_(prefix) {
  files.read_safetensors("adapter_model.safetensors", tensors_);
}

std::optional<std::string> LoraAdapter::find_tensor(std::string_view module,
                                                    std::string_view suffix) const {
  if (module.starts_with(prefix_)) module.remove_prefix(prefix_.size());
  for (const std::string_view wrapper : {"base_model.model.", ""}) {
    for (const std::string_view prefix : {std::string_view(prefix_), std::string_view()}) {
      std::string name = fmt::format("{}{}{}.{}", wrapper, prefix, module, suffix);
      if (tensors_.contains(name)) return name;
    }
  }
  return std::nullopt;
}

std::optional<std::string> LoraAdapter::find_replacement(std::string_view module,
                                                         std::string_view parameter) const {
  auto name = find_tensor(module, parameter);
  return name ? name : find_tensor(module, fmt::format("base_layer.{}", parameter));
}

void LoraAdapter::check_target(std::string_view tensor_name, std::string_view suffix) const {
  const Json targets = config_["target_modules"];
  if (targets.type() != Json::Type::kArray) return;
  for (const Json target : targets) {
    if (fmt::format(".{}", tensor_name).ends_with(fmt::format(".{}.{}", target.string(), suffix)))
      return;
  }
  targets.reject(fmt::format("does not select the adapter's tensor {}", tensor_name));
}

float LoraAdapter::get_scale() const {
  const auto rank = static_cast<double>(config_["r"].unsigned_integer_or(8));
  return static_cast<float>(config_["lora_alpha"].number_or(8) /
                            (config_["use_rslora"].boolean_or(false) ? std::sqrt(rank) : rank));
}

std::string LoraAdapter::describe_settings() const {
  return fmt::format("scale={:a},dora={}", get_scale(), config_["use_dora"].boolean_or(false));
}

std::optional<std::vector<float>> LoraAdapter::merge(std::string_view module,
                                                     const Tensor& weight) const {
  const bool is_embedding = find_tensor(module, "lora_embedding_A").has_value();
  const std::string_view a_suffix = is_embedding ? "lora_embedding_A" : "lora_A.weight";
  const auto a_name = find_tensor(module, a_suffix);
  if (!a_name) return std::nullopt;
  check_target(*a_name, a_suffix);
  const std::string scope = a_name->substr(0, a_name->size() - a_suffix.size());
  const bool uses_dora = config_["use_dora"].boolean_or(false);
  if (uses_dora && is_embedding)
    config_["use_dora"].reject(fmt::format("is not supported for the embedding table {}", module));

  // The update is left @ right. That is B @ A for a linear layer, and its transpose for a table.
  const size_t rank = config_["r"].unsigned_integer_or(8);
  const Matrix left =
      is_embedding
          ? read_factor(tensors_.get_tensor(*a_name, {rank, weight.rows}), true)
          : read_factor(tensors_.get_tensor(scope + "lora_B.weight", {weight.rows, rank}), false);
  const Matrix right =
      is_embedding
          ? read_factor(tensors_.get_tensor(scope + "lora_embedding_B", {weight.columns, rank}),
                        true)
          : read_factor(tensors_.get_tensor(*a_name, {rank, weight.columns}), false);
  const float scale = get_scale();
  std::vector<float> merged(weight.rows * weight.columns);
  for (size_t row = 0; row < weight.rows; ++row) {
    float* values = merged.data() + row * weight.columns;
    weight.read_row(row, values);
    for (size_t k = 0; k < rank; ++k) {
      const float coefficient = scale * left.row(row)[k];
      const float* update = right.row(k).data();
      for (size_t column = 0; column < weight.columns; ++column)
        values[column] += coefficient * update[column];
    }
  }
  if (uses_dora)
    rescale_rows(tensors_.get_tensor(scope + "lora_magnitude_vector", {weight.rows}), merged);
  return merged;
}

}  // namespace gnomon::encoder
