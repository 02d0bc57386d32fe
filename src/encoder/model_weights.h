#pragma once

#include <deque>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "encoder/lora_adapter.h"

namespace gnomon::encoder {

/// A checkpoint's tensors with an optional adapter applied. They are valid while this object lives.
class ModelWeights {
 public:
  ModelWeights(std::shared_ptr<const Safetensors> base, std::optional<LoraAdapter> adapter)
      : base_(std::move(base)), adapter_(std::move(adapter)) {}

  const Safetensors& get_base() const { return *base_; }
  /// The row count of the matrix `module`.weight.
  size_t get_row_count(std::string_view module) const;
  /// Returns the float tensor `module`.`parameter`, which must have exactly this shape.
  Tensor load_tensor(std::string_view module, std::string_view parameter,
                     std::initializer_list<size_t> shape);
  /// Throws if there is an adapter, but it has changed none of the tensors loaded so far.
  void check_adapter_applied() const;
  /// `LoraAdapter::describe_settings`, or "" without an adapter.
  std::string describe_adapter() const { return adapter_ ? adapter_->describe_settings() : ""; }

 private:
  struct Location {
    const Safetensors& file;
    std::string name;
  };
  Location find_tensor(std::string_view module, std::string_view parameter) const;

  std::shared_ptr<const Safetensors> base_;
  std::optional<LoraAdapter> adapter_;
  std::deque<std::vector<float>> merged_weights_;
};

/// Loads one safetensors file or its shards. Returns null if the model has neither.
std::shared_ptr<const Safetensors> load_checkpoint(const ModelFiles& files, Json config);

}  // namespace gnomon::encoder
