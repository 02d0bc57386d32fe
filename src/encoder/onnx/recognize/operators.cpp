#include "encoder/onnx/recognize/operators.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "encoder/onnx/recognize/elementwise.h"

namespace gnomon::encoder::recognize {
namespace {

using NodeResult = std::variant<Value, SymVector>;
using enum Variable;

const Value& get_input(const NodeContext& context, size_t input_index) {
  check_supported(input_index < context.inputs.size(), "is missing an input");
  return context.inputs[input_index];
}

SymVector to_exprs(std::span<const int64_t> integers) {
  SymVector exprs;
  for (const int64_t integer : integers) exprs.push_back({static_cast<double>(integer)});
  return exprs;
}

/// Reads a list that is `attribute` in older opsets and input `input_index` in newer ones.
SymVector get_list_argument(const NodeContext& context, std::string_view attribute,
                            size_t input_index) {
  return input_index < context.inputs.size() ? context.inputs[input_index].get_elements()
                                             : to_exprs(context.node[attribute].integers);
}

size_t normalize_axis(size_t rank, double axis) {
  const auto signed_rank = static_cast<double>(rank);
  check_supported(axis >= -signed_rank && axis < signed_rank, "has an axis or index out of range");
  return static_cast<size_t>(axis < 0 ? axis + signed_rank : axis);
}

size_t get_axis_attribute(const NodeContext& context, int64_t default_axis) {
  return normalize_axis(get_input(context, 0).layout.rank(),
                        static_cast<double>(context.node.integer_or("axis", default_axis)));
}

Value make_1d_list(const SymVector& elements, onnx::ElementType type = onnx::ElementType::kInt64) {
  return make_list(elements, {{static_cast<double>(elements.size())}}, type);
}

/// Equivalent to Python's `list[start:end]`.
SymVector slice_list(const SymVector& list, double start, double end) {
  const auto clamp_index = [size = static_cast<double>(list.size())](double index) {
    return static_cast<ptrdiff_t>(std::clamp(index < 0 ? index + size : index, 0.0, size));
  };
  return {list.begin() + clamp_index(start),
          list.begin() + std::max(clamp_index(start), clamp_index(end))};
}

NodeResult reshape_input(const NodeContext& context, SymVector dims) {
  return get_input(context, 0).with_layout(get_input(context, 0).layout.reshape(std::move(dims)));
}

NodeResult evaluate_shape(const NodeContext& context) {
  return make_1d_list(slice_list(get_input(context, 0).dims(),
                                 static_cast<double>(context.node.integer_or("start", 0)),
                                 static_cast<double>(context.node.integer_or("end", INT32_MAX))));
}

NodeResult evaluate_reshape(const NodeContext& context) {
  const SymVector& input_dims = get_input(context, 0).dims();
  SymVector dims = get_input(context, 1).get_elements();
  for (size_t i = 0; i < std::min(dims.size(), input_dims.size()); ++i) {
    if (dims[i] == kZero && context.node.integer_or("allowzero", 0) == 0) dims[i] = input_dims[i];
  }
  if (const auto inferred_dim = std::ranges::find(dims, SymExpr{-1}); inferred_dim != dims.end()) {
    *inferred_dim = kOne;
    *inferred_dim = compute_product(input_dims) / compute_product(dims);
  }
  return reshape_input(context, dims);
}

NodeResult evaluate_flatten(const NodeContext& context) {
  const SymVector& dims = get_input(context, 0).dims();
  const auto axis = static_cast<double>(context.node.integer_or("axis", 1));
  return reshape_input(context, {compute_product(slice_list(dims, 0, axis)),
                                 compute_product(slice_list(dims, axis, INT32_MAX))});
}

NodeResult evaluate_unsqueeze(const NodeContext& context) {
  SymVector dims = get_input(context, 0).dims();
  const SymVector inserted_axes = get_list_argument(context, "axes", 1);
  std::set<size_t> axes;
  for (const SymExpr axis : inserted_axes)
    axes.insert(normalize_axis(dims.size() + inserted_axes.size(), axis.get_constant()));
  check_supported(axes.size() == inserted_axes.size(), "has a duplicate axis");
  for (const size_t axis : axes) dims.insert(dims.begin() + static_cast<ptrdiff_t>(axis), kOne);
  return reshape_input(context, dims);
}

NodeResult evaluate_squeeze(const NodeContext& context) {
  const SymVector& input_dims = get_input(context, 0).dims();
  std::set<size_t> axes;
  for (const SymExpr axis : get_list_argument(context, "axes", 1))
    axes.insert(normalize_axis(input_dims.size(), axis.get_constant()));
  SymVector dims;
  for (size_t i = 0; i < input_dims.size(); ++i) {
    if (axes.empty() ? input_dims[i].get_constant() != 1 : !axes.contains(i))
      dims.push_back(input_dims[i]);
  }
  return reshape_input(context, dims);
}

NodeResult evaluate_transpose(const NodeContext& context) {
  const Value& data = get_input(context, 0);
  std::vector<size_t> permutation;
  for (const SymExpr axis : get_list_argument(context, "perm", 1))
    permutation.push_back(normalize_axis(data.layout.rank(), axis.get_constant()));
  for (size_t axis = permutation.empty() ? data.layout.rank() : 0; axis-- > 0;)
    permutation.push_back(axis);
  return data.with_layout(data.layout.transpose(permutation));
}

NodeResult evaluate_expand(const NodeContext& context) {
  const Value& data = get_input(context, 0);
  return data.with_layout(data.layout.broadcast_to(
      broadcast_shapes(data.dims(), get_input(context, 1).get_elements())));
}

NodeResult evaluate_slice(const NodeContext& context) {
  Value data = get_input(context, 0);
  const SymVector starts = get_list_argument(context, "starts", 1);
  const SymVector ends = get_list_argument(context, "ends", 2);
  const SymVector axes = get_list_argument(context, "axes", 3);
  const SymVector steps = get_list_argument(context, "steps", 4);
  check_supported(ends.size() == starts.size() && (axes.empty() || axes.size() == starts.size()) &&
                      std::ranges::count(steps, kOne) == std::ssize(steps),
                  "has unsupported starts, ends, axes or steps");
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = normalize_axis(
        data.layout.rank(), axes.empty() ? static_cast<double>(i) : axes[i].get_constant());
    SymVector dims = data.dims();
    if (starts[i] == kZero && (ends[i] == dims[axis] || ends[i].coefficient >= INT32_MAX)) continue;
    if (ends[i] == kSequenceLength) {
      check_supported(starts[i] == kZero && dims[axis].get_constant() >=
                                                static_cast<double>(context.max_sequence_length),
                      "may truncate the sequence");
      dims[axis] = kSequenceLength;
      data.layout = Layout(dims, data.layout.compute_strides());
    } else {
      const SymVector sliced_elements =
          slice_list(data.get_elements(), starts[i].get_constant(), ends[i].get_constant());
      data = make_1d_list(sliced_elements, data.function->type);
    }
  }
  return data;
}

NodeResult evaluate_concat(const NodeContext& context) {
  const size_t axis = get_axis_attribute(context, 0);
  SymVector dims = get_input(context, 0).dims();
  SymVector elements;
  dims[axis] = kZero;
  for (const Value& operand : context.inputs) {
    check_supported(operand.layout.rank() == dims.size(), "has inputs of different ranks");
    dims[axis].coefficient += operand.dims()[axis].get_constant();
    if (dims.size() == 1) std::ranges::copy(operand.get_elements(), std::back_inserter(elements));
  }
  return dims.size() == 1 ? NodeResult(make_1d_list(elements, get_input(context, 0).function->type))
                          : dims;
}

NodeResult evaluate_constant(const NodeContext& context) {
  const SymVector integers = to_exprs(context.node["value_int"].integers);
  if (integers.size() == 1) return make_list(integers, {});
  if (context.node.attributes.contains("value_float"))
    return make_list({{context.node["value_float"].float_value}}, {}, onnx::ElementType::kFloat);
  check_supported(context.node.attributes.contains("value_ints"),
                  "has an unsupported value attribute");
  return make_1d_list(to_exprs(context.node["value_ints"].integers));
}

NodeResult evaluate_constant_of_shape(const NodeContext& context) {
  const auto& tensor = context.node["value"].tensor;
  const auto fill_values = tensor ? tensor->read_values() : std::vector{0.0};
  if (!fill_values || fill_values->size() != 1)
    throw UnsupportedGraph{"has an unsupported value attribute"};
  return make_value(
      Layout(get_input(context, 0).get_elements()),
      {kNone, tensor ? tensor->type : onnx::ElementType::kFloat, {{fill_values->front()}}});
}

NodeResult evaluate_range(const NodeContext& context) {
  const SymVector end = get_input(context, 1).get_elements();
  check_supported(get_input(context, 0).get_scalar() == 0 &&
                      get_input(context, 2).get_scalar() == 1 && end.size() == 1,
                  "does not have start = 0, delta = 1 and a scalar limit");
  return make_value(Layout(end), {kOffset, get_input(context, 0).function->type});
}

NodeResult evaluate_gather(const NodeContext& context) {
  const Value& data = get_input(context, 0);
  const Value& indices = get_input(context, 1);
  check_supported(get_axis_attribute(context, 0) == 0, "gathers along an axis other than 0");
  SymVector dims = indices.dims();
  dims.insert(dims.end(), data.dims().begin() + 1, data.dims().end());
  if (data.term != nullptr) return dims;
  if (indices.is_offset() && !data.is_offset() && data.layout.is_contiguous())
    return data.with_layout(indices.layout.reshape(dims));
  const SymVector elements = data.get_elements();
  SymVector gathered;
  for (const SymExpr index : indices.get_elements())
    gathered.push_back(elements[normalize_axis(elements.size(), index.get_constant())]);
  return make_list(gathered, dims, data.function->type);
}

NodeResult evaluate_gather_elements(const NodeContext& context) {
  check_supported(get_input(context, 0).is(kNone), "gathers from a tensor that is not constant");
  return make_value(Layout(get_input(context, 1).dims()), *get_input(context, 0).function);
}

/// Supports only `data[batch_indices, positions]`, with the two index tensors concatenated on the
/// last axis.
NodeResult evaluate_gather_nd(const NodeContext& context) {
  const Value& data = get_input(context, 0);
  const Value& indices = get_input(context, 1);
  const Term* concat = indices.term;
  check_supported(data.layout == Layout({kBatchSize, kSequenceLength}) &&
                      context.node.integer_or("batch_dims", 0) == 0 && concat != nullptr &&
                      concat->node != nullptr && concat->node->op_type == "Concat" &&
                      indices.layout == Layout(concat->dims) && concat->inputs.size() == 2 &&
                      std::ranges::all_of(concat->inputs, &Value::is_offset) &&
                      indices.dims().back() == SymExpr{2},
                  "has unsupported indices");
  const SymVector dims = slice_list(indices.dims(), 0, -1);
  const SymVector batch_strides = concat->inputs[0].layout.reshape(dims).compute_strides();
  SymVector strides = concat->inputs[1].layout.reshape(dims).compute_strides();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (batch_strides[axis] == kZero) continue;
    check_supported(strides[axis] == kZero, "has unsupported indices");
    strides[axis] = batch_strides[axis] * kSequenceLength;
  }
  return data.with_layout({dims, strides});
}

NodeResult evaluate_cumsum(const NodeContext& context) {
  const Value& data = get_input(context, 0);
  check_supported(data.is(kIsPadding) && data.function->table == SymVector{kOne, kZero} &&
                      data.layout == Layout({kBatchSize, kSequenceLength}) &&
                      normalize_axis(2, get_input(context, 1).get_scalar().value_or(0)) == 1 &&
                      context.node.integer_or("exclusive", 0) == 0 &&
                      context.node.integer_or("reverse", 0) == 0,
                  "is not a prefix count of non-padding tokens");
  TabulatedFunction token_count{kTokenCount, data.function->type, {}, 0, data.function->padding_id};
  for (size_t i = 0; i <= context.max_sequence_length; ++i)
    token_count.table.push_back({static_cast<double>(i)});
  return make_value(data.layout, token_count);
}

NodeResult evaluate_matmul(const NodeContext& context) {
  const SymVector& left = get_input(context, 0).dims();
  const SymVector& right = get_input(context, 1).dims();
  check_supported(left.size() >= 2 && right.size() >= 2 && left.back() == right.end()[-2],
                  "has operands with incompatible shapes");
  SymVector dims = broadcast_shapes(slice_list(left, 0, -2), slice_list(right, 0, -2));
  dims.insert(dims.end(), {left.end()[-2], right.back()});
  return dims;
}

// ReduceMean, Softmax and LayerNormalization remain Terms. The pattern matchers rely on these
// checks that they operate on the last axis.

NodeResult evaluate_reduce_mean(const NodeContext& context) {
  SymVector dims = get_input(context, 0).dims();
  const SymVector axes = get_list_argument(context, "axes", 1);
  check_supported(axes.size() == 1 &&
                      normalize_axis(dims.size(), axes[0].get_constant()) == dims.size() - 1 &&
                      context.node.integer_or("keepdims", 1) == 1,
                  "is not over the last axis");
  dims.back() = kOne;
  return dims;
}

NodeResult evaluate_last_axis_operator(const NodeContext& context) {
  const int64_t default_axis = context.node.op_type == "Softmax" && context.opset < 13 ? 1 : -1;
  check_supported(
      get_axis_attribute(context, default_axis) == get_input(context, 0).layout.rank() - 1,
      "is not over the last axis");
  return get_input(context, 0).dims();
}

NodeResult evaluate_elementwise(const NodeContext& context) {
  const bool is_cast_to_float =
      context.node.op_type == "Cast" &&
      context.node.integer_or("to", 0) == static_cast<int>(onnx::ElementType::kFloat);
  if (is_cast_to_float && get_input(context, 0).term != nullptr) return get_input(context, 0);
  SymVector dims;
  for (const Value& value : context.inputs) dims = broadcast_shapes(dims, value.dims());
  const auto folded =
      fold_elementwise(context.node, context.inputs, dims, context.max_sequence_length);
  return folded ? NodeResult(*folded) : dims;
}

}  // namespace

NodeResult evaluate_operator(const NodeContext& context) {
  static const std::map<std::string_view, NodeResult (*)(const NodeContext&)> kEvaluators = {
      {"Concat", evaluate_concat},
      {"Constant", evaluate_constant},
      {"ConstantOfShape", evaluate_constant_of_shape},
      {"CumSum", evaluate_cumsum},
      {"Expand", evaluate_expand},
      {"Flatten", evaluate_flatten},
      {"Gather", evaluate_gather},
      {"GatherElements", evaluate_gather_elements},
      {"GatherND", evaluate_gather_nd},
      {"Gelu",
       [](const NodeContext& context) -> NodeResult { return get_input(context, 0).dims(); }},
      {"Identity", [](const NodeContext& context) -> NodeResult { return get_input(context, 0); }},
      {"LayerNormalization", evaluate_last_axis_operator},
      {"MatMul", evaluate_matmul},
      {"Range", evaluate_range},
      {"ReduceMean", evaluate_reduce_mean},
      {"Reshape", evaluate_reshape},
      {"Shape", evaluate_shape},
      {"Slice", evaluate_slice},
      {"Softmax", evaluate_last_axis_operator},
      {"Squeeze", evaluate_squeeze},
      {"Transpose", evaluate_transpose},
      {"Unsqueeze", evaluate_unsqueeze},
  };
  const auto evaluator = kEvaluators.find(context.node.op_type);
  check_supported((context.node.domain.empty() || context.node.domain == "ai.onnx") &&
                      (evaluator != kEvaluators.end() || is_elementwise(context.node.op_type)),
                  "is not supported by the native engine");
  return evaluator != kEvaluators.end() ? evaluator->second(context)
                                        : evaluate_elementwise(context);
}

}  // namespace gnomon::encoder::recognize
