// The GEMM micro-kernel of linear layers, attention and the int8 search scan.
//
// Its accumulators are a [kRows, kVectors] tile of registers. Each step along K broadcasts one
// 32-bit lane for each row of A, and loads kVectors vectors of B. No reduction crosses lanes, so an
// output's bits do not depend on the tile's shape.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_KERNELS_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_KERNELS_MICROKERNEL_INL_H
#undef GNOMON_KERNELS_MICROKERNEL_INL_H
#else
#define GNOMON_KERNELS_MICROKERNEL_INL_H
#endif

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

/// Each lane of `a_pairs` and `b_pairs` holds two int16 values. Adds their dot product to `sum`.
HWY_INLINE I32 multiply_accumulate_int16(I32 a_pairs, I32 b_pairs, I32 sum) {
  const hn::Repartition<int16_t, decltype(kI32)> int16_tag;
  const auto a = hn::BitCast(int16_tag, a_pairs);
  const auto b = hn::BitCast(int16_tag, b_pairs);
#if HWY_TARGET == HWY_AVX2
  // With the intrinsic, GCC adds into the product's register, and then copies the sum back.
  asm("vpaddd %1, %0, %0" : "+x"(sum.raw) : "x"(hn::WidenMulPairwiseAdd(kI32, a, b).raw));
  return sum;
#else
  I32 unused_sum = hn::Zero(kI32);
  const I32 total = hn::ReorderWidenMulAccumulate(kI32, a, b, sum, unused_sum);
  return HWY_ARCH_X86 ? total : hn::Add(sum, hn::WidenMulPairwiseAdd(kI32, a, b));
#endif
}

/// sums[r][v] = accumulate(load_a(r, k), load_b(v, k), sums[r][v]), for a [kRows, kVectors] tile.
template <size_t kRows, size_t kVectors, class LoadA, class LoadB, class Accumulate, class V>
HWY_INLINE void run_microkernel_step(size_t k, const LoadA& load_a, const LoadB& load_b,
                                     const Accumulate& accumulate, V (&sums)[kRows * kVectors]) {
  decltype(load_b(0, 0)) b[kVectors];
#pragma GCC unroll 8
  for (size_t v = 0; v < kVectors; ++v) b[v] = load_b(v, k);
#pragma GCC unroll 16
  for (size_t r = 0; r < kRows; ++r) {
    const auto a = load_a(r, k);
#pragma GCC unroll 8
    for (size_t v = 0; v < kVectors; ++v) {
      auto& sum = sums[r * kVectors + v];
      sum = pin_to_register(accumulate(a, b[v], sum));
    }
  }
}

/// Calls `run_microkernel_step` for each k below `step_count`, with sums that start at zero.
/// Then calls epilogue(r, v, sums[r][v]). `tag` gives the type of the accumulators.
template <size_t kRows, size_t kVectors, class D, class LoadA, class LoadB, class Accumulate,
          class Epilogue>
HWY_INLINE void run_microkernel(D tag, size_t step_count, const LoadA& load_a, const LoadB& load_b,
                                const Accumulate& accumulate, const Epilogue& epilogue) {
  hn::Vec<D> sums[kRows * kVectors];
#pragma GCC unroll 32
  for (size_t i = 0; i < kRows * kVectors; ++i) sums[i] = pin_to_register(hn::Zero(tag));
#if HWY_TARGET == HWY_AVX2
#pragma GCC unroll 4
#endif
  for (size_t k = 0; k < step_count; ++k)
    run_microkernel_step<kRows, kVectors>(k, load_a, load_b, accumulate, sums);
#pragma GCC unroll 32
  for (size_t i = 0; i < kRows * kVectors; ++i)
    epilogue(i / kVectors, i % kVectors, pin_to_register(sums[i]));
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
