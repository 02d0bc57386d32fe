#include "search/quantization/quantize.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "search/quantization/quantize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/microkernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

search::QuantizationParams compute_residual_codes(const float* vector, const float* centroid,
                                                  size_t dimension, int8_t* codes) {
  using search::QuantizationParams;
  const auto load_residual = [&](size_t i) GNOMON_INLINE_LAMBDA {
    if (i + kLanes <= dimension)
      return hn::Sub(hn::LoadU(kF32, vector + i), hn::LoadU(kF32, centroid + i));
    return hn::Sub(hn::LoadN(kF32, vector + i, dimension - i),
                   hn::LoadN(kF32, centroid + i, dimension - i));
  };
  F32 magnitudes = hn::Zero(kF32);
  for (size_t i = 0; i < dimension; i += kLanes)
    magnitudes = hn::Max(magnitudes, hn::Abs(load_residual(i)));
  const float abs_max = hn::ReduceMax(kF32, magnitudes);
  if (!QuantizationParams::is_quantizable(abs_max)) {
    std::fill_n(codes, dimension, 0);
    return QuantizationParams::compute(abs_max, 0, 0, dimension);
  }
  const F32 inverse_scale = hn::Set(kF32, 1 / (abs_max / QuantizationParams::kMaxCode));
  const hn::Rebind<int8_t, decltype(kI32)> int8_tag;
  F32 squared_codes = hn::Zero(kF32);
  F32 squared_errors = hn::Zero(kF32);
  for (size_t i = 0; i < dimension; i += kLanes) {
    const F32 scaled = hn::Mul(load_residual(i), inverse_scale);
    const I32 code = hn::NearestInt(scaled);
    const F32 rounded = hn::ConvertTo(kF32, code);
    squared_codes = hn::MulAdd(rounded, rounded, squared_codes);
    squared_errors = hn::MulAdd(hn::Sub(scaled, rounded), hn::Sub(scaled, rounded), squared_errors);
    if (i + kLanes <= dimension) {
      hn::StoreU(hn::DemoteTo(int8_tag, code), int8_tag, codes + i);
    } else {
      hn::StoreN(hn::DemoteTo(int8_tag, code), int8_tag, codes + i, dimension - i);
    }
  }
  return QuantizationParams::compute(abs_max, hn::ReduceSum(kF32, squared_codes),
                                     hn::ReduceSum(kF32, squared_errors), dimension);
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(compute_residual_codes);

search::QuantizationParams search::quantize_residual(const float* vector, const float* centroid,
                                                     size_t dimension, int8_t* codes) {
  return HWY_DYNAMIC_DISPATCH(compute_residual_codes)(vector, centroid, dimension, codes);
}

}  // namespace gnomon
#endif
