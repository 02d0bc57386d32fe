#include "encoder/onnx/position_count.h"

#include <cmath>
#include <map>
#include <set>
#include <utility>
#include <vector>

namespace gnomon::encoder {
namespace {

/// Traces the indices of the position embedding table backwards to find the position offset: the
/// number of leading rows that no token uses, such as 2 for RoBERTa.
class PositionOffsetTracer {
 public:
  explicit PositionOffsetTracer(const onnx::Graph& graph) : graph_(graph) {
    for (const onnx::Node& node : graph.nodes) {
      for (const std::string_view output : node.outputs) producers_[output] = &node;
    }
  }

  std::optional<size_t> trace_offset(std::string_view indices) const {
    std::set<std::string_view> visited;
    std::set<double> offsets;
    // Each entry is a value name and the sum of the constants added between it and the table.
    for (std::vector<std::pair<std::string_view, double>> stack = {{indices, 0}}; !stack.empty();) {
      auto [name, addend] = stack.back();
      stack.pop_back();
      const auto producer = producers_.find(name);
      if (producer == producers_.end() || !visited.insert(name).second) continue;
      const onnx::Node& node = *producer->second;
      if (node.op_type == "CumSum") offsets.insert(addend);
      if (node.op_type == "CumSum" || node.op_type == "Shape") continue;
      if (node.op_type == "Add" || node.op_type == "Sub") {
        for (const std::string_view input : node.inputs)
          addend += (node.op_type == "Add" ? 1 : -1) * get_scalar_or_zero(input);
      }
      for (const std::string_view input : node.inputs) stack.emplace_back(input, addend);
    }
    if (offsets.empty()) return 0;
    const double offset = *offsets.begin();
    if (offsets.size() > 1 || std::isnan(offset) || offset < -1 || offset >= 1e9)
      return std::nullopt;
    return static_cast<size_t>(offset + 1);
  }

 private:
  double get_scalar_or_zero(std::string_view name) const {
    const auto constant = graph_.constants.find(name);
    if (constant == graph_.constants.end() || constant->second.element_count() != 1) return 0;
    return constant->second.read_values().value_or(std::vector{0.0})[0];
  }

  const onnx::Graph& graph_;
  std::map<std::string_view, const onnx::Node*> producers_;
};

}  // namespace

std::optional<size_t> infer_position_count(const onnx::Graph& graph) {
  const onnx::Node* lookup = nullptr;
  for (const onnx::Node& node : graph.nodes) {
    if (node.op_type != "Gather" || node.inputs.size() != 2) continue;
    const auto table = graph.constants.find(node.inputs[0]);
    if (table == graph.constants.end() || table->second.dims.size() != 2 ||
        table->first.find("position_embeddings") == std::string_view::npos) {
      continue;
    }
    if (lookup != nullptr) return std::nullopt;
    lookup = &node;
  }
  if (lookup == nullptr) return std::nullopt;
  const auto row_count = static_cast<size_t>(graph.constants.at(lookup->inputs[0]).dims[0]);
  const auto position_offset = PositionOffsetTracer(graph).trace_offset(lookup->inputs[1]);
  return position_offset && *position_offset < row_count
             ? std::optional(row_count - *position_offset)
             : std::nullopt;
}

}  // namespace gnomon::encoder
