#include "encoder/kernel_fixture.h"

namespace gnomon::encoder::test {
namespace {

class LinearKernel : public KernelFixture {
 protected:
  void expect_matches_reference(size_t in_features, size_t out_features) {
    // Relative to sqrt(in_features), the standard deviation of an output.
    const Tolerances tolerances = {
        .cpu = {{Precision::kF32, 2e-5},
                {Precision::kInt16, 3e-3},
                {Precision::kBF16, 2e-2},
                {Precision::kInt8, 0.15}},
        .cuda = {{Precision::kF32, 2e-5}, {Precision::kF16, 5e-3}, {Precision::kBF16, 4e-2}}};
    SCOPED_TRACE(fmt::format("in_features = {}", in_features));
    const LinearLayer linear{in_features, out_features,
                             make_random_values(out_features * in_features, 1),
                             make_random_values(out_features, 2)};
    const Floats input = make_random_values(96 * in_features, 3);
    const Doubles expected =
        reference::compute_linear(linear, to_doubles(sample_rows(input, in_features)));
    for_each_precision(tolerances, [&](Precision precision, double tolerance) {
      if (!runner->supports_gemm(precision)) return;
      const Floats actual = runner->run_linear(precision, linear, input, Activation::kNone);
      EXPECT_TRUE(is_near(sample_rows(actual, out_features), expected, out_features,
                          tolerance * std::sqrt(in_features)));
    });
  }

 private:
  /// Returns every 19th row, which keeps the reference fast.
  static Floats sample_rows(const Floats& matrix, size_t column_count) {
    Floats rows;
    for (size_t offset = 0; offset < matrix.size(); offset += 19 * column_count)
      rows.insert(rows.end(), &matrix[offset], &matrix[offset] + column_count);
    return rows;
  }
};
GNOMON_ON_EACH_DEVICE(LinearKernel);

TEST_P(LinearKernel, MatchesReferenceForFewInputFeatures) {
  expect_matches_reference(16, 250);
  expect_matches_reference(48, 40);
  expect_matches_reference(384, 250);
}

TEST_P(LinearKernel, MatchesReferenceForManyInputFeatures) {
  expect_matches_reference(1536, 250);
  expect_matches_reference(4096, 250);
}

}  // namespace
}  // namespace gnomon::encoder::test
