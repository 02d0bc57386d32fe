// GEMM micro-kernels for one signed and one unsigned byte operand. A step is four bytes.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_KERNELS_INT8_MICROKERNEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_KERNELS_INT8_MICROKERNEL_INL_H
#undef GNOMON_KERNELS_INT8_MICROKERNEL_INL_H
#else
#define GNOMON_KERNELS_INT8_MICROKERNEL_INL_H
#endif

#include "kernels/int8_quantization.h"
#include "kernels/microkernel-inl.h"
#include "kernels/modular_acc16.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

HWY_INLINE auto cast_to_uint8(I32 steps) {
  return hn::BitCast(hn::Repartition<uint8_t, decltype(kI32)>(), steps);
}
HWY_INLINE auto cast_to_int8(I32 steps) {
  return hn::BitCast(hn::Repartition<int8_t, decltype(kI32)>(), steps);
}

/// As `run_microkernel`, in blocks of kBlockStepCount steps that accumulate in int16. The int32
/// totals are in memory, since int16 sums fill the registers. In A, each block starts with an extra
/// step if kHasInitialSums, which holds the initial values of a lane's two accumulators.
template <size_t kRows, size_t kVectors, bool kIsASigned, size_t kBlockStepCount,
          bool kHasInitialSums, class LoadA, class LoadB, class Epilogue>
HWY_INLINE void run_int8_blocks_acc16(size_t step_count, const LoadA& load_a, const LoadB& load_b,
                                      const Epilogue& epilogue) {
  constexpr size_t kHeaderStepCount = kHasInitialSums ? 1 : 0;
  const hn::Repartition<int16_t, decltype(kI32)> int16_tag;
  const auto accumulate = [&](I32 a, I32 b, auto sum) GNOMON_INLINE_LAMBDA {
    const auto products = hn::SatWidenMulPairwiseAdd(int16_tag, cast_to_uint8(kIsASigned ? b : a),
                                                     cast_to_int8(kIsASigned ? a : b));
    return hn::Add(sum, products);
  };
  HWY_ALIGN int32_t totals[kRows * kVectors * kLanes] = {};
  for (size_t a_step = 0, b_step = 0; b_step < step_count;
       a_step += kHeaderStepCount + kBlockStepCount, b_step += kBlockStepCount) {
    const auto load_block_a = [&](size_t r, size_t k) GNOMON_INLINE_LAMBDA {
      return load_a(r, a_step + kHeaderStepCount + k);
    };
    const auto load_block_b = [&](size_t v, size_t k)
                                  GNOMON_INLINE_LAMBDA { return load_b(v, b_step + k); };
    hn::Vec<decltype(int16_tag)> sums[kRows * kVectors];
#pragma GCC unroll 32
    for (size_t i = 0; i < kRows * kVectors; ++i)
      sums[i] = pin_to_register(
          hn::BitCast(int16_tag, kHasInitialSums ? load_a(i / kVectors, a_step) : hn::Zero(kI32)));
#pragma GCC unroll 8
    for (size_t k = 0; k < kBlockStepCount; ++k)
      run_microkernel_step<kRows, kVectors>(k, load_block_a, load_block_b, accumulate, sums);
#pragma GCC unroll 32
    for (size_t i = 0; i < kRows * kVectors; ++i) {
      const I32 sum =
          hn::WidenMulPairwiseAdd(kI32, pin_to_register(sums[i]), hn::Set(int16_tag, 1));
      hn::Store(hn::Add(hn::Load(kI32, totals + i * kLanes), sum), kI32, totals + i * kLanes);
    }
  }
#pragma GCC unroll 32
  for (size_t i = 0; i < kRows * kVectors; ++i)
    epilogue(i / kVectors, i % kVectors, hn::Load(kI32, totals + i * kLanes));
}

/// For a signed operand from `quantize_for_acc16`. `step_count` must be a multiple of
/// kAcc16StepCount.
template <size_t kRows, size_t kVectors, bool kIsASigned, class LoadA, class LoadB, class Epilogue>
HWY_INLINE void run_int8_microkernel_acc16(size_t step_count, const LoadA& load_a,
                                           const LoadB& load_b, const Epilogue& epilogue) {
  run_int8_blocks_acc16<kRows, kVectors, kIsASigned, kAcc16StepCount, false>(step_count, load_a,
                                                                             load_b, epilogue);
}

/// For the operands of modular_acc16.h. `step_count` is that of B, in whole blocks.
template <size_t kRows, size_t kVectors, class LoadA, class LoadB, class Epilogue>
HWY_INLINE void run_int8_microkernel_modular_acc16(size_t step_count, const LoadA& load_a,
                                                   const LoadB& load_b, const Epilogue& epilogue) {
  run_int8_blocks_acc16<kRows, kVectors, true, modular_acc16::kBlockStepCount, true>(
      step_count, load_a, load_b, epilogue);
}

/// The kernels with int32 accumulation subtract this from each unsigned byte. Arm's dot product
/// instruction needs two operands of the same signedness.
inline constexpr int32_t kAcc32ZeroPoint = HWY_ARCH_X86 ? 0 : 128;

/// Each lane of the operands holds four bytes. Adds the dot product of `unsigned_quads` minus
/// kAcc32ZeroPoint and `signed_quads` to `sum`.
HWY_INLINE I32 multiply_accumulate_int8(I32 unsigned_quads, I32 signed_quads, I32 sum) {
#if HWY_ARCH_X86
  return hn::SumOfMulQuadAccumulate(kI32, cast_to_uint8(unsigned_quads), cast_to_int8(signed_quads),
                                    sum);
#else
  const auto centered = hn::Xor(cast_to_int8(unsigned_quads),
                                hn::Set(hn::Repartition<int8_t, decltype(kI32)>(), INT8_MIN));
#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
  // Highway emits this instruction only together with bf16, which Graviton2 and Apple's M1 lack.
  // cpu_features.cpp disables this target on a CPU without it.
  asm(".arch_extension dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
      : "+w"(sum.raw)
      : "w"(centered.raw), "w"(signed_quads.raw));
  return sum;
#else
  return hn::SumOfMulQuadAccumulate(kI32, centered, cast_to_int8(signed_quads), sum);
#endif
#endif
}

/// With int32 accumulation by `multiply_accumulate_int8`.
template <size_t kRows, size_t kVectors, bool kIsASigned, class LoadA, class LoadB, class Epilogue>
HWY_INLINE void run_int8_microkernel_acc32(size_t step_count, const LoadA& load_a,
                                           const LoadB& load_b, const Epilogue& epilogue) {
  const auto accumulate = [](I32 a, I32 b, I32 sum) GNOMON_INLINE_LAMBDA {
    return multiply_accumulate_int8(kIsASigned ? b : a, kIsASigned ? a : b, sum);
  };
  run_microkernel<kRows, kVectors>(kI32, step_count, load_a, load_b, accumulate, epilogue);
}

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
