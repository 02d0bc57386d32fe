#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "encoder/onnx/recognize/layout.h"
#include "formats/onnx.h"

namespace gnomon::encoder::recognize {

/// The single variable that an element depends on. kTokenId and the later ones are per-token, and
/// the layout offset selects the token.
enum class Variable {
  kNone,
  kOffset,  ///< The layout offset: a position, a relative position or a list index.
  kTokenId,
  kTypeId,
  kMask,
  kIsPadding,
  kTokenCount,        ///< The inclusive prefix count of non-padding tokens.
  kMaskedTokenCount,  ///< kTokenCount, or 0 for a padding token.
};

/// Shapes, masks and positions are evaluated symbolically, for all batches at once. Each is a
/// function of one variable, stored as a lookup table.
struct TabulatedFunction {
  Variable variable = Variable::kNone;
  onnx::ElementType type = onnx::ElementType::kInt64;
  /// `table[i]` is the result for `min_argument + i`. Empty for the identity function.
  SymVector table = {};
  double min_argument = 0;
  double padding_id = 0;

  bool is_identity() const;
  /// Throws UnsupportedGraph if `argument` is outside the table.
  SymExpr at(double argument) const;
};

struct Term;

/// A tensor of the graph: a view of either a function or a term.
struct Value {
  Layout layout;
  std::shared_ptr<const TabulatedFunction> function = nullptr;
  const Term* term = nullptr;

  const SymVector& dims() const { return layout.dims(); }
  Value with_layout(Layout view) const { return {std::move(view), function, term}; }
  bool is(Variable variable) const { return function && function->variable == variable; }
  /// Whether each element equals its offset.
  bool is_offset() const { return is(Variable::kOffset) && function->table.empty(); }
  /// Returns the value of a tensor that is filled with one constant, or else nullopt.
  std::optional<double> get_scalar() const;
  /// The elements of a short list, such as a shape.
  SymVector get_elements() const;
  bool operator==(const Value&) const = default;
};

/// An unevaluated tensor: either weights, or a node applied to `inputs`.
struct Term {
  SymVector dims;
  const onnx::Node* node = nullptr;
  std::vector<Value> inputs = {};
  const onnx::Constant* weights = nullptr;
};

/// Simplifies a function whose table entries are all equal to a constant.
Value make_value(const Layout& layout, TabulatedFunction function);
Value make_list(SymVector elements, SymVector dims,
                onnx::ElementType type = onnx::ElementType::kInt64);

}  // namespace gnomon::encoder::recognize
