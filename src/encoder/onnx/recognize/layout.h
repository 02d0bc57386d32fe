#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace gnomon::encoder::recognize {

/// Thrown if a graph cannot be proven equivalent to a natively supported encoder.
struct UnsupportedGraph {
  std::string reason;
};

inline void check_supported(bool condition, const char* reason) {
  if (!condition) throw UnsupportedGraph{reason};
}

/// The monomial coefficient * batch_size^batch_exponent * sequence_length^length_exponent. Both
/// sizes are symbolic and at least 1.
struct SymExpr {
  double coefficient = 0;
  int batch_exponent = 0;
  int length_exponent = 0;

  bool is_constant() const { return batch_exponent == 0 && length_exponent == 0; }
  /// Throws UnsupportedGraph unless `is_constant()`.
  double get_constant() const;
  bool divides(SymExpr other) const;
  SymExpr operator*(SymExpr other) const;
  SymExpr operator/(SymExpr other) const;
  bool operator==(const SymExpr&) const = default;
};
using SymVector = std::vector<SymExpr>;

inline constexpr SymExpr kZero = {0};
inline constexpr SymExpr kOne = {1};
inline constexpr SymExpr kBatchSize = {1, 1, 0};
inline constexpr SymExpr kSequenceLength = {1, 0, 1};

SymExpr compute_product(std::span<const SymExpr> sizes);
/// Returns the broadcast of two shapes under NumPy's rules.
SymVector broadcast_shapes(SymVector a, SymVector b);

/// Maps each element of a view to an offset in the underlying tensor. The representation is
/// canonical: two layouts are equal exactly if they agree on every element, regardless of the
/// reshapes and transposes that produced them.
class Layout {
 public:
  /// Contiguous and row-major.
  explicit Layout(SymVector dims = {});
  Layout(SymVector dims, std::span<const SymExpr> strides);

  const SymVector& dims() const { return dims_; }
  size_t rank() const { return dims_.size(); }
  /// One stride per axis. Throws UnsupportedGraph if an axis has no single stride.
  SymVector compute_strides() const;
  bool is_contiguous() const { return *this == Layout(dims_); }

  Layout reshape(SymVector dims) const;
  Layout transpose(std::span<const size_t> permutation) const;
  Layout broadcast_to(const SymVector& dims) const;

  bool operator==(const Layout&) const = default;

 private:
  struct StridedRange {
    SymExpr extent;
    SymExpr stride;
    bool operator==(const StridedRange&) const = default;
  };

  /// Appends an innermost range, and coalesces it with the previous range if they are contiguous.
  void append_range(StridedRange range);
  std::vector<std::vector<StridedRange>> group_ranges_by_axis() const;

  SymVector dims_;
  std::vector<StridedRange> ranges_;  // Outermost first. Their boundaries may differ from the axes.
};

}  // namespace gnomon::encoder::recognize
