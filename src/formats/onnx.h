#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

/// The subset of onnx.proto that gnomon reads. Every string_view points into the file's bytes.
namespace gnomon::onnx {

/// TensorProto.DataType.
enum class ElementType : int {
  kUndefined = 0,
  kFloat = 1,
  kUint8 = 2,
  kInt8 = 3,
  kInt32 = 6,
  kInt64 = 7,
  kBool = 9,
  kFloat16 = 10,
  kDouble = 11,
  kBFloat16 = 16,
};
std::string to_string(ElementType type);

/// A TensorProto: an initializer, or the value of a Constant node.
struct Constant {
  std::string_view name;
  ElementType type{};
  std::vector<int64_t> dims;
  std::string_view raw_data;
  /// Replaces `raw_data` if the values are stored as int32_data or int64_data.
  std::vector<int64_t> integers;
  /// The location of external data. Empty if the data is inline.
  std::string_view external_location;
  size_t external_offset = 0;

  /// Saturates on overflow, so that a check against a file size fails.
  size_t element_count() const;
  /// Returns the values of a float32, float64, int32, int64 or bool tensor. Returns nullopt for
  /// another type, or if the data does not match `dims`.
  std::optional<std::vector<double>> read_values() const;
};

struct Attribute {
  float float_value = 0;
  std::string_view string_value;
  std::vector<int64_t> integers;
  std::optional<Constant> tensor;
};

struct Node {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::map<std::string_view, Attribute> attributes;

  /// Returns an empty Attribute if the node has no such attribute.
  const Attribute& operator[](std::string_view attribute) const;
  int64_t integer_or(std::string_view attribute, int64_t default_value) const;
};

struct Dimension {
  /// 0 for a dynamic dimension.
  size_t size = 0;
  std::string_view name;
};

/// A graph input or output.
struct ValueInfo {
  std::string_view name;
  ElementType type{};
  /// Empty if the file declares no shape.
  std::vector<Dimension> shape;
};

struct Graph {
  int64_t opset = 0;
  bool has_functions = false;
  /// In topological order. Constant nodes with a tensor value are in `constants` instead.
  std::vector<Node> nodes;
  std::map<std::string_view, Constant> constants;
  /// Excludes inputs that only override an initializer.
  std::vector<ValueInfo> inputs;
  std::vector<ValueInfo> outputs;
  /// Both sets include subgraphs and functions.
  std::set<std::string_view> op_types;
  std::set<std::string_view> data_files;
};

/// Parses a ModelProto. `name` prefixes every error message.
Graph read_graph(std::string_view model, std::string_view name);
/// Parses one TensorProto.
Constant read_tensor(std::string_view message, std::string_view name);

}  // namespace gnomon::onnx
