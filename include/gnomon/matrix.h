#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>
#include <span>
#include <vector>

#include "gnomon/export.h"

namespace gnomon {

/// A non-owning view of float32 values: [rows(), columns()], row-major. A vector has one row.
class GNOMON_API MatrixView {
 public:
  MatrixView() = default;
  /// Throws InvalidArgument unless `values.size()` is a multiple of `columns`.
  MatrixView(std::span<const float> values, size_t columns);
  /// `shape` is [columns] for a vector or [rows, columns] for a matrix. Throws InvalidArgument for
  /// any other rank, or if the product of `shape` differs from `values.size()`.
  static MatrixView with_shape(std::span<const float> values, const std::vector<size_t>& shape);

  size_t rows() const { return rows_; }
  size_t columns() const { return columns_; }
  /// Returns [columns] for a vector, and [rows, columns] for a matrix.
  std::vector<size_t> shape() const;
  std::span<const float> values() const { return {data_, rows_ * columns_}; }
  std::span<const float> row(size_t i) const { return {data_ + i * columns_, columns_}; }

  friend bool operator==(const MatrixView& a, const MatrixView& b) {
    return a.shape() == b.shape() && std::ranges::equal(a.values(), b.values());
  }

 private:
  friend class Matrix;

  const float* data_ = nullptr;
  size_t rows_ = 0;
  size_t columns_ = 0;
  bool is_vector_ = false;
};

/// The owning counterpart of MatrixView.
class GNOMON_API Matrix {
 public:
  Matrix() = default;
  /// Creates a zero-filled matrix.
  Matrix(size_t rows, size_t columns);
  /// Throws InvalidArgument unless `values.size()` equals `rows * columns`.
  Matrix(std::vector<float> values, size_t rows, size_t columns);
  /// See MatrixView::with_shape.
  static Matrix with_shape(std::vector<float> values, const std::vector<size_t>& shape);

  size_t rows() const { return values().empty() && columns_ > 0 ? 0 : rows_; }
  size_t columns() const { return columns_; }
  std::vector<size_t> shape() const { return MatrixView(*this).shape(); }
  std::span<float> values() { return zeroed_values_.empty() ? std::span(values_) : zeroed_values_; }
  std::span<const float> values() const {
    return zeroed_values_.empty() ? std::span(values_) : zeroed_values_;
  }
  std::span<float> row(size_t i) { return values().subspan(i * columns_, columns_); }
  std::span<const float> row(size_t i) const { return values().subspan(i * columns_, columns_); }

  operator MatrixView() const;
  bool operator==(const Matrix& other) const { return MatrixView(*this) == MatrixView(other); }

 private:
  /// calloc does not write pages that are new to the process, so zeros cost no pass over memory.
  template <class T>
  struct ZeroedAllocator {
    using value_type = T;

    static T* allocate(size_t count) {
      if (void* memory = std::calloc(count, sizeof(T))) return static_cast<T*>(memory);
      throw std::bad_alloc();
    }
    static void deallocate(T* memory, size_t /*count*/) { std::free(memory); }
    static void construct(T* /*element*/) {}
    bool operator==(const ZeroedAllocator&) const = default;
  };

  /// At most one of the two has values.
  std::vector<float> values_;
  std::vector<float, ZeroedAllocator<float>> zeroed_values_;
  size_t rows_ = 0;
  size_t columns_ = 0;
  bool is_vector_ = false;
};

}  // namespace gnomon
