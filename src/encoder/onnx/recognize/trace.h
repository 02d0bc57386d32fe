#pragma once

#include <deque>
#include <map>
#include <string>

#include "encoder/onnx/recognize/value.h"
#include "encoder/onnx/signature.h"

namespace gnomon::encoder::recognize {

/// Symbolically evaluates every node that the output depends on, for a batch of unknown shape and
/// content.
class Trace {
 public:
  Trace(const onnx::Graph& graph, const Signature& signature, size_t max_sequence_length);
  Trace(const Trace&) = delete;

  /// Valid for the lifetime of this object.
  const Value& output() const { return output_; }

 private:
  const Value& get_value(std::string_view name);
  Value read_constant(const onnx::Constant& constant);
  Value evaluate_node(const onnx::Node& node);

  const onnx::Graph& graph_;
  size_t max_sequence_length_;
  std::deque<Term> terms_;
  std::map<std::string_view, Value> values_;
  size_t table_entry_count_ = 0;
  Value output_;
};

/// Identifies `node` in an UnsupportedGraph reason.
std::string describe_node(const onnx::Node& node);

}  // namespace gnomon::encoder::recognize
