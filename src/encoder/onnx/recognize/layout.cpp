#include "encoder/onnx/recognize/layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gnomon::encoder::recognize {
namespace {

constexpr size_t kMaxLayoutRank = 8;

}  // namespace

double SymExpr::get_constant() const {
  check_supported(is_constant(), "depends on the batch size or sequence length");
  return coefficient;
}

bool SymExpr::divides(SymExpr other) const {
  const SymExpr quotient = other / *this;
  return quotient.batch_exponent >= 0 && quotient.length_exponent >= 0 &&
         quotient.coefficient >= 1 && std::isfinite(quotient.coefficient) &&
         quotient.coefficient == std::floor(quotient.coefficient);
}

SymExpr SymExpr::operator*(SymExpr other) const {
  const SymExpr result = {coefficient * other.coefficient, batch_exponent + other.batch_exponent,
                          length_exponent + other.length_exponent};
  check_supported(std::abs(result.batch_exponent) <= 8 && std::abs(result.length_exponent) <= 8,
                  "has a symbolic size with an exponent above 8");
  return result.coefficient == 0 ? kZero : result;
}

SymExpr SymExpr::operator/(SymExpr other) const {
  return SymExpr{coefficient / other.coefficient, batch_exponent, length_exponent} *
         SymExpr{1, -other.batch_exponent, -other.length_exponent};
}

SymExpr compute_product(std::span<const SymExpr> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), kOne, std::multiplies());
}

SymVector broadcast_shapes(SymVector a, SymVector b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), kOne);
  for (size_t i = 0; i < a.size(); ++i) {
    if (a[i] == kOne) a[i] = b[i];
    check_supported(b[i] == kOne || b[i] == a[i], "has operands that may not broadcast");
  }
  return a;
}

Layout::Layout(SymVector dims) : dims_(std::move(dims)) {
  check_supported(rank() <= kMaxLayoutRank, "has more than 8 axes");
  for (const SymExpr extent : dims_)
    check_supported(extent == kZero || kOne.divides(extent), "has an invalid shape");
  append_range({compute_product(dims_), kOne});
}

Layout::Layout(SymVector dims, std::span<const SymExpr> strides) : Layout(std::move(dims)) {
  ranges_.clear();
  for (size_t i = 0; i < rank(); ++i) append_range({dims_[i], strides[i]});
}

void Layout::append_range(StridedRange range) {
  if (range.extent == kOne) return;
  if (!ranges_.empty() && ranges_.back().stride == range.extent * range.stride) {
    ranges_.back() = {ranges_.back().extent * range.extent, range.stride};
  } else {
    ranges_.push_back(range);
  }
}

std::vector<std::vector<Layout::StridedRange>> Layout::group_ranges_by_axis() const {
  std::vector<std::vector<StridedRange>> axes(rank());
  std::vector<StridedRange> remaining_ranges = ranges_;
  for (size_t axis = rank(); axis-- > 0;) {
    for (SymExpr remaining_extent = dims_[axis]; remaining_extent != kOne;) {
      check_supported(!remaining_ranges.empty(), "has an invalid shape");
      StridedRange inner = remaining_ranges.back();
      if (inner.extent.divides(remaining_extent)) {
        remaining_ranges.pop_back();
      } else {
        check_supported(remaining_extent.divides(inner.extent),
                        "has an axis without a uniform stride");
        remaining_ranges.back() = {inner.extent / remaining_extent,
                                   inner.stride * remaining_extent};
        inner.extent = remaining_extent;
      }
      axes[axis].insert(axes[axis].begin(), inner);
      remaining_extent = remaining_extent / inner.extent;
    }
  }
  return axes;
}

SymVector Layout::compute_strides() const {
  SymVector strides;
  for (const std::vector<StridedRange>& ranges : group_ranges_by_axis()) {
    check_supported(ranges.size() <= 1, "has an axis without a uniform stride");
    strides.push_back(ranges.empty() ? kZero : ranges[0].stride);
  }
  return strides;
}

Layout Layout::reshape(SymVector dims) const {
  check_supported(compute_product(dims) == compute_product(dims_), "changes the element count");
  Layout result(std::move(dims));
  result.ranges_ = ranges_;
  return result;
}

Layout Layout::transpose(std::span<const size_t> permutation) const {
  check_supported(permutation.size() == rank(), "has an invalid permutation");
  const auto axes = group_ranges_by_axis();
  Layout result;
  for (const size_t axis : permutation) {
    check_supported(std::ranges::count(permutation, axis) == 1, "has an invalid permutation");
    result.dims_.push_back(dims_[axis]);
    for (const StridedRange range : axes[axis]) result.append_range(range);
  }
  return result;
}

Layout Layout::broadcast_to(const SymVector& dims) const {
  check_supported(broadcast_shapes(dims_, dims) == dims,
                  "cannot be broadcast to the expected shape");
  auto axes = group_ranges_by_axis();
  axes.insert(axes.begin(), dims.size() - rank(), {});
  Layout result(dims);
  result.ranges_.clear();
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    if (axes[axis].empty()) result.append_range({dims[axis], kZero});
    for (const StridedRange range : axes[axis]) result.append_range(range);
  }
  return result;
}

}  // namespace gnomon::encoder::recognize
