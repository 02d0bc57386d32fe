#include "encoder/model_weights.h"

#include <set>

#include "core/bytes.h"
#include "core/errors.h"

namespace gnomon::encoder {

ModelWeights::Location ModelWeights::find_tensor(std::string_view module,
                                                 std::string_view parameter) const {
  if (auto name = adapter_ ? adapter_->find_replacement(module, parameter) : std::nullopt)
    return {adapter_->get_tensors(), std::move(*name)};
  return {*base_, fmt::format("{}.{}", module, parameter)};
}

size_t ModelWeights::get_row_count(std::string_view module) const {
  const auto [file, name] = find_tensor(module, "weight");
  return file.get_matrix(name).rows;
}

Tensor ModelWeights::load_tensor(std::string_view module, std::string_view parameter,
                                 std::initializer_list<size_t> shape) {
  const auto [file, name] = find_tensor(module, parameter);
  const Tensor tensor = file.get_tensor(name, shape);
  if (tensor.type == DataType::kInt8)
    throw_error<FormatError>(
        "tensor {} is quantized to int8, which is supported only in an ONNX graph", name);
  auto merged = adapter_ && shape.size() == 2 ? adapter_->merge(module, tensor) : std::nullopt;
  if (!merged) return tensor;
  return {view_bytes(merged_weights_.emplace_back(std::move(*merged))).data(), DataType::kF32,
          tensor.rows, tensor.columns};
}

void ModelWeights::check_adapter_applied() const {
  if (adapter_ && merged_weights_.empty())
    throw_error<FormatError>(
        "adapter_model.safetensors has no LoRA tensor for any module of the base model");
}

std::shared_ptr<const Safetensors> load_checkpoint(const ModelFiles& files, Json config) {
  const auto weights = std::make_shared<Safetensors>();
  const Json selected_file = config["transformers_weights"];
  const std::string_view name = selected_file.string_or("model.safetensors");
  const bool selects_index = name.ends_with(".safetensors.index.json");
  if (!selects_index && !name.ends_with(".safetensors"))
    selected_file.reject(fmt::format("is {:?}, but must name a safetensors file or index", name));
  if (!selects_index && (selected_file || files.find(name))) {
    (selected_file ? files.with_symlink_check() : files).read_safetensors(name, *weights);
    return weights;
  }
  const JsonDocument index = selected_file
                                 ? JsonDocument::read(files.with_symlink_check().require(name))
                                 : files.read_optional_json("model.safetensors.index.json");
  std::set<std::string_view> shards;
  for (const Json shard : index["weight_map"]) shards.insert(shard.string());
  for (const std::string_view shard : shards)
    files.with_symlink_check().read_safetensors(shard, *weights);
  return shards.empty() ? nullptr : weights;
}

}  // namespace gnomon::encoder
