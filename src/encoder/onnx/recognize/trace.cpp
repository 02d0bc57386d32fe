#include "encoder/onnx/recognize/trace.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "encoder/onnx/recognize/operators.h"

namespace gnomon::encoder::recognize {
namespace {

constexpr size_t kMaxTableEntryCount = size_t{1} << 23;

/// Returns the nodes that `output` depends on, in topological order.
std::vector<const onnx::Node*> find_dependencies(const onnx::Graph& graph,
                                                 std::string_view output) {
  std::set<std::string_view> required_names = {output};
  std::vector<const onnx::Node*> nodes;
  for (const onnx::Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs,
                             [&](auto name) { return required_names.contains(name); }))
      continue;
    required_names.insert(node.inputs.begin(), node.inputs.end());
    required_names.erase("");
    nodes.push_back(&node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

}  // namespace

std::string describe_node(const onnx::Node& node) {
  return fmt::format("its {} node {:?}", node.op_type,
                     node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name);
}

Trace::Trace(const onnx::Graph& graph, const Signature& signature, size_t max_sequence_length)
    : graph_(graph), max_sequence_length_(max_sequence_length) {
  using enum Signature::InputKind;
  const Layout token_layout({kBatchSize, kSequenceLength});
  for (const auto& [value_info, kind] : signature.inputs) {
    if (kind == kTokenIds)
      values_[value_info.name] = make_value(token_layout, {Variable::kTokenId, value_info.type});
    if (kind == kTypeIds)
      values_[value_info.name] = make_value(token_layout, {Variable::kTypeId, value_info.type});
    if (kind == kAttentionMask)
      values_[value_info.name] =
          make_value(token_layout, {Variable::kMask, value_info.type, {kZero, kOne}});
  }
  for (const onnx::Node* node : find_dependencies(graph, signature.output.name)) {
    try {
      const std::string_view name = node->outputs[0];
      check_supported(
          !graph.constants.contains(name) && values_.emplace(name, evaluate_node(*node)).second,
          "redefines an existing value name");
    } catch (const UnsupportedGraph& error) {
      throw UnsupportedGraph{describe_node(*node) + ' ' + error.reason};
    }
  }
  output_ = get_value(signature.output.name);
}

const Value& Trace::get_value(std::string_view name) {
  if (const auto entry = values_.find(name); entry != values_.end()) return entry->second;
  const auto constant = graph_.constants.find(name);
  if (constant == graph_.constants.end())
    throw UnsupportedGraph{
        fmt::format("reads {:?}, which is undefined or an unsupported input", name)};
  return values_[name] = read_constant(constant->second);
}

Value Trace::read_constant(const onnx::Constant& constant) {
  SymVector dims;
  for (const int64_t extent : constant.dims) dims.push_back({static_cast<double>(extent)});
  if (constant.type == onnx::ElementType::kFloat && constant.element_count() > 1) {
    check_supported(constant.raw_data.size() / sizeof(float) == constant.element_count(),
                    "reads weights whose data size does not match their shape");
    return {Layout(dims), nullptr, &terms_.emplace_back(Term{.dims = dims, .weights = &constant})};
  }
  const auto constant_values =
      constant.element_count() < kMaxTableEntryCount ? constant.read_values() : std::nullopt;
  if (!constant_values)
    throw UnsupportedGraph{
        fmt::format("reads an unsupported {} constant", to_string(constant.type))};
  SymVector elements;
  for (const double value : *constant_values) elements.push_back({value});
  return make_list(std::move(elements), dims, constant.type);
}

Value Trace::evaluate_node(const onnx::Node& node) {
  std::vector<Value> inputs;
  inputs.reserve(node.inputs.size());
  for (const std::string_view name : node.inputs) inputs.push_back(get_value(name));
  const auto result = evaluate_operator({node, inputs, graph_.opset, max_sequence_length_});
  if (const SymVector* dims = std::get_if<SymVector>(&result)) {
    return {Layout(*dims), nullptr, &terms_.emplace_back(*dims, &node, std::move(inputs))};
  }
  const auto& value = std::get<Value>(result);
  if (value.function) table_entry_count_ += value.function->table.size();
  check_supported(table_entry_count_ < kMaxTableEntryCount,
                  "exceeds the limit of 2^23 symbolic table entries");
  return value;
}

}  // namespace gnomon::encoder::recognize
