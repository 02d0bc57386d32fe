#include "encoder/onnx/signature.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/errors.h"
#include "encoder/onnx/position_count.h"

namespace gnomon::encoder {
namespace {

using onnx::ElementType;
using onnx::ValueInfo;
using InputKind = Signature::InputKind;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

std::string join_names(std::span<const ValueInfo> values) {
  return fmt::format("{}", fmt::join(values | std::views::transform(&ValueInfo::name), ", "));
}

const ValueInfo& get_value_info(const GraphFile& file, std::span<const ValueInfo> values,
                                std::string_view name) {
  const auto match = std::ranges::find(values, name, &ValueInfo::name);
  if (match != values.end()) return *match;
  throw_error<InvalidArgument>("{} has no {:?}; available names: {}", file.path.native(), name,
                               join_names(values));
}

InputKind infer_input_kind(const GraphFile& file, const ValueInfo& input,
                           const GraphOptions& options) {
  const std::string_view name = input.name;
  if (name == options.ids_input) return InputKind::kTokenIds;
  if (name == options.mask_input) return InputKind::kAttentionMask;
  if (name == options.type_ids_input) return InputKind::kTypeIds;
  if (name == "input_ids" || file.graph.inputs.size() == 1) return InputKind::kTokenIds;
  if (is_one_of(name, {"attention_mask", "input_mask"})) return InputKind::kAttentionMask;
  if (is_one_of(name, {"token_type_ids", "segment_ids"})) return InputKind::kTypeIds;
  if (name == "position_ids") return InputKind::kPositionIds;
  if (name == "use_cache_branch") return InputKind::kUseCacheBranch;
  if (name.starts_with("past") && !input.shape.empty()) return InputKind::kPastKeyValues;
  throw_error<FormatError>(
      "{} has an input {:?} that gnomon cannot fill; set ids_input, mask_input or "
      "type_ids_input to its name if it is one of those",
      file.path.native(), name);
}

const ValueInfo& select_output(const GraphFile& file, Signature::OutputPreference preference) {
  using enum Signature::OutputPreference;
  const std::vector<ValueInfo>& outputs = file.graph.outputs;
  const auto find_by_name = [&](std::initializer_list<std::string_view> names) -> const ValueInfo* {
    const auto match = std::ranges::find_first_of(outputs, names, {}, &ValueInfo::name);
    return match == outputs.end() ? nullptr : &*match;
  };
  const auto find_unique_by_rank = [&](size_t rank) -> const ValueInfo* {
    const auto has_rank = [&](const ValueInfo& value_info) {
      return value_info.shape.size() == rank;
    };
    return std::ranges::count_if(outputs, has_rank) == 1 ? &*std::ranges::find_if(outputs, has_rank)
                                                         : nullptr;
  };
  const ValueInfo* sentence_output = find_by_name({"sentence_embedding"});
  const ValueInfo* token_output = find_by_name({"last_hidden_state", "token_embeddings"});
  const ValueInfo* logits_output = find_by_name({"logits"});
  if (token_output == nullptr && find_unique_by_rank(3) != logits_output)
    token_output = find_unique_by_rank(3);
  const ValueInfo* selected = preference == kLogits ? logits_output : token_output;
  if (sentence_output != nullptr &&
      (preference == kSentenceOrTokens || (preference == kTokens && !selected)))
    selected = sentence_output;
  if (selected == nullptr && outputs.size() == 1) selected = outputs.data();
  if (selected == nullptr) {
    throw_error<FormatError>("{} has several outputs; set output to one of: {}", file.path.native(),
                             join_names(outputs));
  }
  if (selected == logits_output && preference != kLogits) {
    throw_error<FormatError>("{} outputs only logits, which are not embeddings",
                             file.path.native());
  }
  return *selected;
}

/// Returns the lowest precision among the constants of rank 2 or more.
Precision infer_precision(const onnx::Graph& graph) {
  Precision precision = Precision::kF32;
  for (const auto& [name, constant] : graph.constants) {
    if (constant.dims.size() < 2) continue;
    if (constant.type == ElementType::kInt8 || constant.type == ElementType::kUint8)
      return Precision::kInt8;
    if (constant.type == ElementType::kFloat16) precision = Precision::kF16;
    if (constant.type == ElementType::kBFloat16) precision = Precision::kBF16;
  }
  return precision;
}

}  // namespace

Signature::Signature(const GraphFile& file, const GraphOptions& options,
                     OutputPreference preference)
    : output(options.output.empty() ? select_output(file, preference)
                                    : get_value_info(file, file.graph.outputs, options.output)),
      position_count(infer_position_count(file.graph)),
      precision(infer_precision(file.graph)) {
  const std::string& path = file.path.native();
  for (const std::string& name : {options.ids_input, options.mask_input, options.type_ids_input}) {
    if (!name.empty()) get_value_info(file, file.graph.inputs, name);
  }
  for (const ValueInfo& input : file.graph.inputs)
    inputs.push_back({input, infer_input_kind(file, input, options)});
  const ValueInfo* ids = find_input(InputKind::kTokenIds);
  if (ids == nullptr)
    throw_error<FormatError>("{} has no input named input_ids; set ids_input", path);
  for (const auto& [value_info, kind] : inputs) {
    if (kind == InputKind::kPastKeyValues || kind == InputKind::kUseCacheBranch) continue;
    const bool is_integer =
        value_info.type == ElementType::kInt64 || value_info.type == ElementType::kInt32;
    const bool is_mask_type = value_info.type == ElementType::kBool ||
                              value_info.type == ElementType::kUint8 ||
                              value_info.type == ElementType::kFloat;
    if (!is_integer && (kind != InputKind::kAttentionMask || !is_mask_type)) {
      throw_error<FormatError>("{}: input {} is {}, but must be int32 or int64", path,
                               value_info.name, to_string(value_info.type));
    }
    if (value_info.shape.empty()) continue;
    if (value_info.shape.size() != 2) {
      throw_error<FormatError>("{}: input {} has {} axes; expected 2: [batch, sequence]", path,
                               value_info.name, value_info.shape.size());
    }
    fixed_batch_size = std::max(fixed_batch_size, value_info.shape[0].size);
    fixed_sequence_length = std::max(fixed_sequence_length, value_info.shape[1].size);
  }
  if (output.type != ElementType::kFloat && output.type != ElementType::kFloat16 &&
      output.type != ElementType::kBFloat16) {
    throw_error<FormatError>("{}: output {} is {}, but must be float32, float16 or bfloat16", path,
                             output.name, to_string(output.type));
  }
  // The runtime shape check cannot detect this if batch_size equals sequence_length.
  const auto is_same_axis = [&](size_t output_axis, size_t input_axis) {
    const onnx::Dimension& output_dimension = output.shape[output_axis];
    const onnx::Dimension& input_dimension = ids->shape[input_axis];
    return output_dimension.size == input_dimension.size &&
           output_dimension.name == input_dimension.name &&
           (input_dimension.size > 0 || !input_dimension.name.empty());
  };
  if (output.shape.size() >= 2 && !ids->shape.empty() && is_same_axis(0, 1) && is_same_axis(1, 0) &&
      !is_same_axis(0, 0)) {
    throw_error<FormatError>("{}: output {} is sequence by batch, but must be batch first", path,
                             output.name);
  }
  quantizes_dynamically = std::ranges::any_of(
      file.graph.op_types, [](std::string_view op) { return op.starts_with("DynamicQuantize"); });
}

const ValueInfo* Signature::find_input(InputKind kind) const {
  const auto match = std::ranges::find(inputs, kind, &Input::kind);
  return match == inputs.end() ? nullptr : &match->value_info;
}

}  // namespace gnomon::encoder
