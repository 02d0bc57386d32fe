// Properties of the CPU's GEMMs alone. ../linear_test.cpp tests accuracy on every device.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "encoder/cpu/gemm_helpers.h"
#include "encoder/cpu/int8_rows.h"
#include "instruction_sets.h"

namespace gnomon::encoder::cpu {
namespace {

using test::Floats;
using test::make_gemm_input;
using test::make_random_values;
using test::multiply_block;
using test::pack_linear;
using test::to_tensor;

void expect_independent_of_row_count(Precision precision, size_t in_features, size_t out_features) {
  constexpr size_t kFirstRow = 7;
  const test::LinearLayer layer{in_features, out_features,
                                make_random_values(out_features * in_features, 1),
                                make_random_values(out_features, 2)};
  const Floats input = make_random_values(kBlockRows * in_features, 3);
  for_each_instruction_set([&] {
    const auto linear = pack_linear(layer, precision);
    const GemmInput operand = make_gemm_input(precision, input, in_features);
    const AlignedArray<float> expected = multiply_block(*linear, operand, 0, kBlockRows);
    for (const size_t row_count : {1, 5, 17, 33, 49, 65, 81}) {
      const AlignedArray<float> actual = multiply_block(*linear, operand, kFirstRow, row_count);
      EXPECT_TRUE(std::equal(actual.data(), &actual[row_count * linear->get_output_stride()],
                             &expected[kFirstRow * linear->get_output_stride()]))
          << "row_count = " << row_count << ", in_features = " << in_features;
    }
  });
}

void expect_independent_of_row_count(Precision precision) {
  for (const size_t in_features : {16, 384, 1536, 4096})
    expect_independent_of_row_count(precision, in_features, 250);
  expect_independent_of_row_count(precision, 48, 40);
}

TEST(Linear, F32IsIndependentOfTheRowCount) { expect_independent_of_row_count(Precision::kF32); }

TEST(Linear, Int16IsIndependentOfTheRowCount) {
  expect_independent_of_row_count(Precision::kInt16);
}

TEST(Linear, Bf16IsIndependentOfTheRowCount) {
  if (!get_cpu_features().has_avx512_bf16) GTEST_SKIP() << "this CPU has no bf16 instructions";
  expect_independent_of_row_count(Precision::kBF16);
}

TEST(Linear, Int8IsIndependentOfTheRowCount) { expect_independent_of_row_count(Precision::kInt8); }

/// Calls `body` with each int8 kernel that linear layers can use, on each instruction set.
template <class Body>
void for_each_int8_kernel(const Body& body) {
  for_each_instruction_set([&] {
    const CpuFeatures& cpu = get_cpu_features();
    body(cpu.has_avx512_vnni || !cpu.is_x86 ? GemmKernel::kInt8Acc32
                                            : GemmKernel::kInt8ModularAcc16);
    if (cpu.is_x86 && cpu.has_int8_dot_product) body(GemmKernel::kOneDnnInt8);
    if (cpu.has_amx) body(GemmKernel::kAmxInt8);
  });
}

/// Returns the root mean square error of `input * weight^T`, divided by that of a zero output.
double measure_int8_error(GemmKernel kernel, const Floats& input, const Floats& weight,
                          size_t in_features) {
  const size_t row_count = input.size() / in_features;
  const Floats bias(weight.size() / in_features);
  const auto linear = make_gemm_linear(
      pad_weights({{to_tensor(weight, in_features), to_tensor(bias, bias.size())}}), kernel);
  const AlignedArray<float> actual = multiply_block(
      *linear, make_gemm_input(Precision::kInt8, kernel, input, in_features), 0, row_count);
  double squared_error = 0;
  double squared_norm = 0;
  for (size_t row = 0; row < row_count; ++row) {
    for (size_t column = 0; column < bias.size(); ++column) {
      const float* values = &input[row * in_features];
      const double expected =
          std::inner_product(values, values + in_features, &weight[column * in_features], 0.0);
      squared_error += std::pow(actual[row * linear->get_output_stride() + column] - expected, 2);
      squared_norm += expected * expected;
    }
  }
  return std::sqrt(squared_error / squared_norm);
}

TEST(Linear, Int8DoesNotOverflowOnARowParallelToItsWeights) {
  // 112 features are too few to be rotated. One nonzero value reaches the maximum code, two the
  // limit of a pair, and more the limit of an accumulator.
  constexpr size_t kInFeatures = 112;
  for (const size_t nonzero_count : {1, 2, 6, 10, 32, 111}) {
    for (const float input_sign : {1.0F, -1.0F}) {
      for (const float weight_sign : {1.0F, -1.0F}) {
        Floats input(kInFeatures);
        Floats weight(kInFeatures);
        std::fill_n(input.begin(), nonzero_count, input_sign);
        std::fill_n(weight.begin(), nonzero_count, weight_sign);
        for_each_int8_kernel([&](GemmKernel kernel) {
          EXPECT_LT(measure_int8_error(kernel, input, weight, kInFeatures), 0.02)
              << "nonzero_count = " << nonzero_count << ", input_sign = " << input_sign
              << ", weight_sign = " << weight_sign;
        });
      }
    }
  }
}

TEST(Linear, Int8KeepsAlmostEightBitsWithOrWithoutVnni) {
  // On normal values, the error is about 0.011 with the full int8 range, and 0.022 with weights
  // from `quantize_for_acc16`, which is too large for a model of Qwen3-0.6B's depth.
  constexpr size_t kInFeatures = 1040;
  const Floats input = make_random_values(13 * kInFeatures, 3);
  const Floats weight = make_random_values(208 * kInFeatures, 4);
  for_each_int8_kernel([&](GemmKernel kernel) {
    EXPECT_LT(measure_int8_error(kernel, input, weight, kInFeatures), 0.0145);
  });
}

TEST(Linear, Int8PropagatesANanWeight) {
  Floats weight = make_random_values(48, 1);
  weight[5] = NAN;
  for_each_int8_kernel([&](GemmKernel kernel) {
    EXPECT_TRUE(std::isnan(measure_int8_error(kernel, make_random_values(48, 2), weight, 48)));
  });
}

TEST(Linear, Int8MatchesAScalarIntegerGemm) {
  constexpr size_t kInFeatures = 144;
  constexpr size_t kOutFeatures = 208;
  constexpr size_t kRowCount = 37;
  const Floats weight = make_random_values(kOutFeatures * kInFeatures, 3);
  const Floats bias = make_random_values(kOutFeatures, 4);
  const Floats input = make_random_values(kRowCount * kInFeatures, 5);
  const PaddedWeights weights =
      pad_weights({{to_tensor(weight, kInFeatures), to_tensor(bias, kOutFeatures)}});
  AlignedArray<float> weight_row(kInFeatures);
  AlignedArray<float> codes(kInFeatures);
  std::vector<uint8_t> modular_codes(round_up(kInFeatures, modular_acc16::kBlockSize));
  for_each_int8_kernel([&](GemmKernel kernel) {
    const bool is_modular = kernel == GemmKernel::kInt8ModularAcc16;
    const GemmInput operand = make_gemm_input(Precision::kInt8, kernel, input, kInFeatures);
    const auto dequantize_input = [&](size_t row, size_t i) {
      using namespace modular_acc16;
      const double scale = operand.get_scales()[row];
      const char* bytes = operand.get_row(row);
      if (is_modular) {
        const Block& block = reinterpret_cast<const Block*>(bytes)[i / kBlockSize];
        return scale * block.codes[i % kBlockSize];
      }
      return scale * static_cast<uint8_t>(bytes[i]) + operand.get_offsets()[row];
    };
    const auto linear = make_gemm_linear(weights, kernel);
    const AlignedArray<float> actual = multiply_block(*linear, operand, 0, kRowCount);
    for (size_t column = 0; column < kOutFeatures; ++column) {
      weights.read_row(column, weight_row.data());
      const float scale =
          is_modular
              ? quantize_modular_weights(weight_row.data(), kInFeatures, modular_codes.data())
              : quantize_int8_weights(weight_row.data(), kInFeatures, codes.data()).scale;
      for (size_t i = 0; is_modular && i < kInFeatures; ++i)
        codes[i] = static_cast<float>(modular_codes[i] - modular_acc16::kZeroPoint);
      for (size_t row = 0; row < kRowCount; ++row) {
        double expected = bias[column];
        for (size_t i = 0; i < kInFeatures; ++i)
          expected += dequantize_input(row, i) * scale * codes[i];
        ASSERT_NEAR(actual[row * linear->get_output_stride() + column], expected, 1e-4)
            << "row = " << row << ", column = " << column;
      }
    }
  });
}

TEST(Linear, Int16DoesNotOverflowOnARowParallelToItsWeights) {
  const Floats ones(4096, 1);
  const auto linear = pack_linear({ones.size(), 1, ones, {1}}, Precision::kInt16);
  const GemmInput operand = make_gemm_input(Precision::kInt16, ones, ones.size());
  EXPECT_NEAR(multiply_block(*linear, operand, 0, 1)[0], 4097, 8);
}

TEST(Linear, Int16IsBitIdenticalOnEachInstructionSetWithOutliers) {
  constexpr size_t kInFeatures = 48;
  Floats values = make_random_values(kBlockRows * kInFeatures, 6);
  // With integers, the norms that set the scales are exact in any order of summation.
  for (float& value : values) value = std::round(2 * value);
  // `values` is both input and weights, so each outlier is paired with one from the other half of a
  // row, with either sign.
  for (size_t row = 0; row < kBlockRows; ++row)
    values[row * kInFeatures + row % kInFeatures] = row < kInFeatures ? 2e3F : -2e3F;
  // The layout of the operands depends on the kernel.
  const auto compute_output = [&] {
    const auto linear =
        pack_linear({kInFeatures, kBlockRows, values, Floats(kBlockRows)}, Precision::kInt16);
    return multiply_block(*linear, make_gemm_input(Precision::kInt16, values, kInFeatures), 0,
                          kBlockRows);
  };
  const AlignedArray<float> expected = compute_output();
  EXPECT_NEAR(expected[0], 4e6, 1e3);
  for_each_instruction_set([&] {
    const AlignedArray<float> actual = compute_output();
    EXPECT_TRUE(std::equal(actual.data(), actual.data() + actual.size(), expected.data()));
  });
}

}  // namespace
}  // namespace gnomon::encoder::cpu
