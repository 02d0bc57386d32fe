#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/safetensors.h"
#include "hub/model_files.h"

namespace gnomon::encoder {

/// A LoRA adapter as PEFT saves it. Names of modules and tensors are those of the base checkpoint.
/// `prefix`, such as "bert.", may be present or absent on either side.
class LoraAdapter {
 public:
  /// Throws for a `config`, which is adapter_config.json, that `merge` does not reproduce.
  static void check_config(Json config);

  LoraAdapter(JsonDocument config, const ModelFiles& files, std::string_view prefix);

  const Safetensors& get_tensors() const { return tensors_; }
  /// Returns the adapter's name for a tensor that it replaces entirely, such as a classifier's.
  std::optional<std::string> find_replacement(std::string_view module,
                                              std::string_view parameter) const;
  /// Returns `weight` + scale * B @ A in row-major order, or null if `module` is not adapted.
  std::optional<std::vector<float>> merge(std::string_view module, const Tensor& weight) const;
  /// The values of `config` that `merge` depends on, in a fixed format.
  std::string describe_settings() const;

 private:
  std::optional<std::string> find_tensor(std::string_view module, std::string_view suffix) const;
  /// Throws if `config` excludes a module for which there are tensors.
  void check_target(std::string_view tensor_name, std::string_view suffix) const;
  float get_scale() const;

  JsonDocument config_;
  Safetensors tensors_;
  std::string prefix_;
};

}  // namespace gnomon::encoder
