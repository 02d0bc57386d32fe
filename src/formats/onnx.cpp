#include "formats/onnx.h"

#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "formats/protobuf.h"

namespace gnomon::onnx {
namespace {

constexpr size_t kMaxSubgraphDepth = 32;

template <class T>
std::optional<std::vector<double>> decode_raw_data(std::string_view bytes, size_t count) {
  if (bytes.size() != saturating_multiply(count, sizeof(T))) return std::nullopt;
  std::vector<double> values(count);
  for (size_t i = 0; i < count; ++i) {
    T value{};
    std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
    values[i] = static_cast<double>(value);
  }
  return values;
}

/// The field numbers are those of onnx.proto.
class ModelProtoParser {
 public:
  explicit ModelProtoParser(std::string_view name) : name_(name) {}

  Graph parse_model(std::string_view bytes) {
    for_each_field(bytes, [&](const ProtobufField& field) {
      if (field.number == 7) parse_graph(field.bytes, main_graph_);
      if (field.number == 8) parse_opset(field.bytes);
      if (field.number != 25) return;
      main_graph_.has_functions = true;
      for_each_field(field.bytes, [&](const ProtobufField& function_field) {
        if (function_field.number == 7) parse_node(function_field.bytes);
        if (function_field.number == 11) parse_attribute(function_field.bytes);
      });
    });
    if (main_graph_.outputs.empty())
      throw_error<FormatError>("{} is not an ONNX model, or its graph has no output", name_);
    std::erase_if(main_graph_.inputs, [&](const ValueInfo& input) {
      return main_graph_.constants.contains(input.name);
    });
    return std::move(main_graph_);
  }

  Constant parse_tensor(std::string_view bytes) {
    Constant constant;
    bool is_external = false;
    for_each_field(bytes, [&](const ProtobufField& field) {
      if (field.number == 1) append_integers(field, name_, constant.dims);
      if (field.number == 2) constant.type = static_cast<ElementType>(field.value);
      // Packed float_data and double_data have the same layout as raw_data.
      if (field.number == 4 || field.number == 9 || field.number == 10)
        constant.raw_data = field.bytes;
      if (field.number == 5 || field.number == 7) append_integers(field, name_, constant.integers);
      if (field.number == 8) constant.name = field.bytes;
      if (field.number == 14) is_external = field.value == 1;
      if (field.number != 13) return;
      const std::string_view key = find_field(field.bytes, 1).bytes;
      const std::string_view value = find_field(field.bytes, 2).bytes;
      if (key == "location") constant.external_location = value;
      if (key == "offset") std::from_chars(value.begin(), value.end(), constant.external_offset);
    });
    if (!is_external) constant.external_location = {};
    if (!constant.external_location.empty())
      main_graph_.data_files.insert(constant.external_location);
    return constant;
  }

 private:
  void for_each_field(std::string_view message,
                      FunctionRef<void(const ProtobufField&)> visit) const {
    read_protobuf(message, name_, visit);
  }
  ProtobufField find_field(std::string_view message, uint64_t number) const {
    ProtobufField match{};
    for_each_field(message, [&](const ProtobufField& field) {
      if (field.number == number) match = field;
    });
    return match;
  }

  void parse_opset(std::string_view bytes) {
    const std::string_view domain = find_field(bytes, 1).bytes;
    if (domain.empty() || domain == "ai.onnx")
      main_graph_.opset = static_cast<int64_t>(find_field(bytes, 2).value);
  }

  void parse_graph(std::string_view bytes, Graph& graph) {
    if (++depth_ > kMaxSubgraphDepth) {
      throw_error<FormatError>("{}: subgraphs nest deeper than the limit of {}", name_,
                               kMaxSubgraphDepth);
    }
    for_each_field(bytes, [&](const ProtobufField& field) {
      if (field.number == 1) add_node(parse_node(field.bytes), graph);
      if (field.number == 11) graph.inputs.push_back(parse_value_info(field.bytes));
      if (field.number == 12) graph.outputs.push_back(parse_value_info(field.bytes));
      if (field.number == 15) parse_sparse_tensor(field.bytes);
      if (field.number != 5) return;
      Constant constant = parse_tensor(field.bytes);
      graph.constants[constant.name] = std::move(constant);
    });
    --depth_;
  }

  static void add_node(Node node, Graph& graph) {
    if (node.op_type == "Constant" && node.outputs.size() == 1) {
      const std::string_view name = node.outputs[0];
      if (const auto& tensor = node["value"].tensor) {
        (graph.constants[name] = *tensor).name = name;
        return;
      }
    }
    graph.nodes.push_back(std::move(node));
  }

  Node parse_node(std::string_view bytes) {
    Node node;
    for_each_field(bytes, [&](const ProtobufField& field) {
      if (field.number == 1) node.inputs.push_back(field.bytes);
      if (field.number == 2) node.outputs.push_back(field.bytes);
      if (field.number == 3) node.name = field.bytes;
      if (field.number == 4) node.op_type = field.bytes;
      if (field.number == 5)
        node.attributes[find_field(field.bytes, 1).bytes] = parse_attribute(field.bytes);
      if (field.number == 7) node.domain = field.bytes;
    });
    main_graph_.op_types.insert(node.op_type);
    return node;
  }

  Attribute parse_attribute(std::string_view bytes) {
    Attribute attribute;
    for_each_field(bytes, [&](const ProtobufField& field) {
      if (field.number == 2)
        attribute.float_value = std::bit_cast<float>(static_cast<uint32_t>(field.value));
      if (field.number == 3 || field.number == 8) append_integers(field, name_, attribute.integers);
      if (field.number == 4) attribute.string_value = field.bytes;
      if (field.number == 5 || field.number == 10) attribute.tensor = parse_tensor(field.bytes);
      if (field.number == 22 || field.number == 23) parse_sparse_tensor(field.bytes);
      if (field.number != 6 && field.number != 11) return;
      Graph subgraph;
      parse_graph(field.bytes, subgraph);
    });
    return attribute;
  }

  /// Parsed only to collect its external data locations.
  void parse_sparse_tensor(std::string_view bytes) {
    for_each_field(bytes, [&](const ProtobufField& field) {
      if (field.number <= 2) parse_tensor(field.bytes);
    });
  }

  ValueInfo parse_value_info(std::string_view bytes) const {
    const std::string_view tensor_type = find_field(find_field(bytes, 2).bytes, 1).bytes;
    ValueInfo value_info{
        find_field(bytes, 1).bytes, static_cast<ElementType>(find_field(tensor_type, 1).value), {}};
    for_each_field(find_field(tensor_type, 2).bytes, [&](const ProtobufField& dimension) {
      const auto size = static_cast<int64_t>(find_field(dimension.bytes, 1).value);
      value_info.shape.push_back(
          {static_cast<size_t>(std::max<int64_t>(size, 0)), find_field(dimension.bytes, 2).bytes});
    });
    return value_info;
  }

  std::string_view name_;
  Graph main_graph_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_string(ElementType type) {
  constexpr std::array<std::string_view, 24> kNames = {
      "undefined",      "float32",    "uint8",          "int8",       "uint16",   "int16",
      "int32",          "int64",      "string",         "bool",       "float16",  "float64",
      "uint32",         "uint64",     "complex64",      "complex128", "bfloat16", "float8e4m3fn",
      "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",     "float4e2m1"};
  const auto index = static_cast<size_t>(type);
  return index < kNames.size() ? std::string(kNames[index])
                               : fmt::format("unknown ONNX data type {}", index);
}

size_t Constant::element_count() const {
  size_t count = 1;
  for (const int64_t extent : dims) count = saturating_multiply(count, extent);
  return count;
}

std::optional<std::vector<double>> Constant::read_values() const {
  const bool has_integer_data = !integers.empty() && integers.size() == element_count();
  if (has_integer_data &&
      (type == ElementType::kInt32 || type == ElementType::kInt64 || type == ElementType::kBool)) {
    return std::vector<double>(integers.begin(), integers.end());
  }
  if (type == ElementType::kFloat) return decode_raw_data<float>(raw_data, element_count());
  if (type == ElementType::kDouble) return decode_raw_data<double>(raw_data, element_count());
  if (type == ElementType::kInt32) return decode_raw_data<int32_t>(raw_data, element_count());
  if (type == ElementType::kInt64) return decode_raw_data<int64_t>(raw_data, element_count());
  if (type == ElementType::kBool) return decode_raw_data<uint8_t>(raw_data, element_count());
  return std::nullopt;
}

const Attribute& Node::operator[](std::string_view attribute) const {
  static const Attribute kEmptyAttribute;
  const auto entry = attributes.find(attribute);
  return entry == attributes.end() ? kEmptyAttribute : entry->second;
}

int64_t Node::integer_or(std::string_view attribute, int64_t default_value) const {
  if (!attributes.contains(attribute)) return default_value;
  const std::vector<int64_t>& integers = (*this)[attribute].integers;
  return integers.empty() ? 0 : integers[0];
}

Graph read_graph(std::string_view model, std::string_view name) {
  return ModelProtoParser(name).parse_model(model);
}

Constant read_tensor(std::string_view message, std::string_view name) {
  return ModelProtoParser(name).parse_tensor(message);
}

}  // namespace gnomon::onnx
