#include "encoder/onnx/recognize/value.h"

#include <algorithm>

namespace gnomon::encoder::recognize {

bool TabulatedFunction::is_identity() const {
  for (size_t i = 0; i < table.size(); ++i) {
    if (table[i] != SymExpr{min_argument + static_cast<double>(i)}) return false;
  }
  return variable != Variable::kNone;
}

SymExpr TabulatedFunction::at(double argument) const {
  if (variable == Variable::kNone) return table[0];
  if (table.empty()) return {argument};
  const double index = argument - min_argument;
  check_supported(index >= 0 && index < static_cast<double>(table.size()),
                  "has an index out of range");
  return table[static_cast<size_t>(index)];
}

std::optional<double> Value::get_scalar() const {
  if (!is(Variable::kNone) || !function->table[0].is_constant()) return std::nullopt;
  return function->table[0].coefficient;
}

SymVector Value::get_elements() const {
  constexpr double kMaxListSize = 64;
  check_supported(layout.rank() <= 1 && (is(Variable::kNone) || is(Variable::kOffset)),
                  "has a list input that is not statically known");
  const double element_count = compute_product(dims()).get_constant();
  check_supported(element_count <= kMaxListSize, "has a list input of more than 64 elements");
  const double stride = element_count > 1 ? layout.compute_strides()[0].get_constant() : 0;
  SymVector list;
  for (int i = 0; i < element_count; ++i) list.push_back(function->at(i * stride));
  return list;
}

Value make_value(const Layout& layout, TabulatedFunction function) {
  SymVector& table = function.table;
  if (table.empty() || std::ranges::count(table, table[0]) != std::ssize(table)) {
    return {layout, std::make_shared<TabulatedFunction>(std::move(function))};
  }
  return {Layout(layout.dims(), SymVector(layout.rank(), kZero)),
          std::make_shared<TabulatedFunction>(
              TabulatedFunction{Variable::kNone, function.type, {table[0]}})};
}

Value make_list(SymVector elements, SymVector dims, onnx::ElementType type) {
  return make_value(Layout(std::move(dims)), {Variable::kOffset, type, std::move(elements)});
}

}  // namespace gnomon::encoder::recognize
