#include "search/cpu/quantized_query.h"
#include "search/reference_index.h"

namespace gnomon::search {
namespace {

using namespace search_testing;

/// The worst case for a level is a row that is parallel to that level's quantization error.
TEST(ErrorBound, HoldsAndIsTightForQueryQuantization) {
  constexpr size_t kDimension = 256;
  RandomEngine random(1);
  const Matrix query = generate_matrix(1, kDimension, keep_gaussian, random);
  const QuantizedVectors vectors(Matrix(1, kDimension).values().data(), 1, kDimension, Metric::kDot,
                                 1);
  for (const bool is_int16_accumulation : {false, true}) {
    int8_t codes[2][kDimension];
    const QuantizedQuery quantized(query.values().data(), vectors, is_int16_accumulation, codes[0],
                                   codes[1]);
    std::vector<double> residual(query.values().begin(), query.values().end());
    for (const auto& [level, level_codes] :
         {std::pair(quantized.coarse, codes[0]), std::pair(quantized.fine, codes[1])}) {
      double squared_norm = 0;
      for (size_t i = 0; i < kDimension; ++i)
        squared_norm += std::pow(residual[i] -= double{level.scale} * level_codes[i], 2);
      EXPECT_GE(level.bound.norm_weight, std::sqrt(squared_norm));
      EXPECT_LE(level.bound.norm_weight, 1.2 * std::sqrt(squared_norm));
    }
  }
}

}  // namespace
}  // namespace gnomon::search
