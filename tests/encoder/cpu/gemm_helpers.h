#pragma once

#include "encoder/cpu/linear.h"
#include "encoder/kernel_inputs.h"
#include "kernels/cpu_features.h"

namespace gnomon::encoder::test {

/// The tensor refers to `values`, which must outlive it.
inline Tensor to_tensor(const Floats& values, size_t column_count) {
  return {reinterpret_cast<const char*>(values.data()), DataType::kF32,
          values.size() / column_count, column_count};
}

inline std::unique_ptr<cpu::Linear> pack_linear(const LinearLayer& layer, Precision precision) {
  return cpu::make_linear(
      {{to_tensor(layer.weight, layer.in_features), to_tensor(layer.bias, layer.out_features)}},
      precision);
}

/// `in_features` must be a multiple of 16. The operand has capacity for a block at any first row
/// below kBlockRows.
inline cpu::GemmInput make_gemm_input(Precision precision, GemmKernel kernel, const Floats& input,
                                      size_t in_features) {
  cpu::GemmInput operand(precision, kernel, 2 * cpu::kBlockRows, in_features);
  // The conversion kernels need aligned rows.
  AlignedArray<float> aligned_row(in_features);
  for (size_t row = 0; row < input.size() / in_features; ++row) {
    std::copy_n(&input[row * in_features], in_features, aligned_row.data());
    operand.store_row(row, aligned_row.data());
  }
  return operand;
}

inline cpu::GemmInput make_gemm_input(Precision precision, const Floats& input,
                                      size_t in_features) {
  return make_gemm_input(precision, get_kernels().get_gemm(precision), input, in_features);
}

/// Returns [kBlockRows, linear.get_output_stride()], of which the first `row_count` rows are valid.
inline AlignedArray<float> multiply_block(const cpu::Linear& linear, const cpu::GemmInput& input,
                                          size_t first_row, size_t row_count) {
  AlignedArray<float> output(cpu::kBlockRows * linear.get_output_stride());
  for (size_t panel = 0; panel < linear.get_panel_count(); ++panel)
    linear.multiply(input, first_row, row_count, panel, output.data());
  return output;
}

}  // namespace gnomon::encoder::test
