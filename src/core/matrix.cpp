#include "gnomon/matrix.h"

#include <fmt/ranges.h>

#include "core/arithmetic.h"
#include "core/errors.h"
#include "core/memory.h"

namespace gnomon {

MatrixView::MatrixView(std::span<const float> values, size_t columns)
    : data_(values.data()), rows_(columns == 0 ? 0 : values.size() / columns), columns_(columns) {
  if (rows_ * columns != values.size()) {
    throw_error<InvalidArgument>("values.size() = {} is not a multiple of columns = {}",
                                 values.size(), columns);
  }
}

MatrixView MatrixView::with_shape(std::span<const float> values, const std::vector<size_t>& shape) {
  if (shape.empty() || shape.size() > 2)
    throw_error<InvalidArgument>("shape {} has rank {}; expected 1 or 2", shape, shape.size());
  MatrixView view;
  view.data_ = values.data();
  view.is_vector_ = shape.size() == 1;
  view.rows_ = view.is_vector_ ? 1 : shape[0];
  view.columns_ = shape.back();
  if (saturating_multiply(view.rows_, view.columns_) != values.size()) {
    throw_error<InvalidArgument>("values.size() = {} does not match shape {}", values.size(),
                                 shape);
  }
  return view;
}

std::vector<size_t> MatrixView::shape() const {
  return is_vector_ ? std::vector{columns_} : std::vector{rows_, columns_};
}

Matrix::Matrix(size_t rows, size_t columns) : rows_(rows), columns_(columns) {
  if (saturating_multiply(rows, columns) > values_.max_size()) {
    throw_error<InvalidArgument>("a matrix of shape [{}, {}] exceeds the limit of {} elements",
                                 rows, columns, values_.max_size());
  }
  zeroed_values_.resize(rows * columns);
  advise_huge_pages(zeroed_values_.data(), rows * columns * sizeof(float));
}

Matrix::Matrix(std::vector<float> values, size_t rows, size_t columns)
    : Matrix(with_shape(std::move(values), {rows, columns})) {}

Matrix Matrix::with_shape(std::vector<float> values, const std::vector<size_t>& shape) {
  const MatrixView view = MatrixView::with_shape(values, shape);
  Matrix matrix;
  matrix.values_ = std::move(values);
  matrix.rows_ = view.rows_;
  matrix.columns_ = view.columns_;
  matrix.is_vector_ = view.is_vector_;
  return matrix;
}

Matrix::operator MatrixView() const {
  MatrixView view;
  view.data_ = values().data();
  view.rows_ = rows();
  view.columns_ = columns_;
  view.is_vector_ = is_vector_;
  return view;
}

}  // namespace gnomon
