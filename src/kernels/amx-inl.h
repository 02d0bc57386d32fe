// The AMX micro-kernel. Tiles 0 to 3 accumulate a 32 x 32 block of C, tiles 4 and 5 hold A, and
// tiles 6 and 7 hold B.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_KERNELS_AMX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_KERNELS_AMX_INL_H
#undef GNOMON_KERNELS_AMX_INL_H
#else
#define GNOMON_KERNELS_AMX_INL_H
#endif

#include <algorithm>
#include <utility>

#include "core/arithmetic.h"
#include "kernels/amx.h"
#include "kernels/block_gemm.h"
#include "kernels/simd-inl.h"

// GCC's AMX intrinsics lack a memory clobber.
#undef GNOMON_AMX
#if HWY_TARGET == HWY_AVX3_DL
#define GNOMON_AMX(...) asm volatile(__VA_ARGS__ : "memory")
#else
#define GNOMON_AMX(...) __builtin_trap()
#endif

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

inline constexpr bool kTargetSupportsAmx = HWY_TARGET == HWY_AVX3_DL;

/// Configures this thread's tile registers for its lifetime. Requires CpuFeatures::has_amx.
class AmxScope {
 public:
  AmxScope() { GNOMON_AMX("ldtilecfg %0" ::"m"(kTileConfig)); }
  AmxScope(const AmxScope&) = delete;
  ~AmxScope() { GNOMON_AMX("tilerelease" ::); }

  /// Computes a [kBlockSize, kBlockSize] block of C from two micro-panels of B. The vector units
  /// are idle meanwhile, so after each tile of K it calls `interleaved_work(begin_row, end_row)`.
  /// Those ranges partition the kBlockSize rows, and all calls precede the first store to C.
  template <amx::InputType kType, class Work>
  HWY_INLINE void multiply(const BlockGemmParams params, const Work& interleaved_work) const {
    using amx::kBlockSize, amx::kTileSize;
    const auto [a, a_stride, b, step_count, c, c_stride, bias, b_stride] = params;
    // A partial last tile of K overlaps the previous one, so as not to read past B. The
    // overlapping part of A is zeroed in a copy.
    const size_t overlap = round_up(step_count, kTileSize) - step_count;
    HWY_ALIGN int32_t a_tail[kBlockSize][kTileSize];
    for (size_t i = 0; overlap > 0 && i < kBlockSize; ++i) {
      std::copy_n(a + i * a_stride + step_count - kTileSize, kTileSize, a_tail[i]);
      std::fill_n(a_tail[i], overlap, 0);
    }
    if (bias == nullptr) {
      GNOMON_AMX("tilezero %%tmm0; tilezero %%tmm1; tilezero %%tmm2; tilezero %%tmm3" ::);
    } else {
      load_tile<0>(bias, 0), load_tile<1>(bias + kTileSize, 0);
      load_tile<2>(bias, 0), load_tile<3>(bias + kTileSize, 0);
    }
    const size_t rows_per_tile = ceil_div(kBlockSize, ceil_div(step_count, kTileSize));
    for (size_t step = 0, row = 0; step < step_count; step += kTileSize) {
      const bool is_full = step + kTileSize <= step_count;
      const int32_t* a_tile = is_full ? a + step : a_tail[0];
      const size_t a_tile_stride = is_full ? a_stride : kTileSize;
      const int32_t* b_tile = b + (is_full ? step : step_count - kTileSize) * kTileSize;
      stream_tile<4>(a_tile, a_tile_stride);
      load_tile<6>(b_tile, kTileSize);
      multiply_tiles<kType, 0, 4, 6>();
      load_tile<7>(b_tile + b_stride * kTileSize, kTileSize);
      multiply_tiles<kType, 1, 4, 7>();
      stream_tile<5>(a_tile + kTileSize * a_tile_stride, a_tile_stride);
      multiply_tiles<kType, 2, 5, 6>();
      multiply_tiles<kType, 3, 5, 7>();
      const size_t begin_row = std::exchange(row, std::min(kBlockSize, row + rows_per_tile));
      interleaved_work(begin_row, row);
    }
    store_tile<0>(c, c_stride);
    store_tile<1>(c + kTileSize, c_stride);
    store_tile<2>(c + kTileSize * c_stride, c_stride);
    store_tile<3>(c + kTileSize * c_stride + kTileSize, c_stride);
  }

 private:
  static constexpr struct alignas(64) {
    uint8_t palette[16];
    uint16_t bytes_per_row[16];
    uint8_t row_counts[16];
  } kTileConfig = {{1}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};

  template <int kTile>
  static HWY_INLINE void load_tile([[maybe_unused]] const int32_t* source,
                                   [[maybe_unused]] size_t stride) {
    GNOMON_AMX("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(source), "r"(stride), "n"(kTile));
  }
  /// A non-temporal load, so that A does not evict B from the L1 cache.
  template <int kTile>
  static HWY_INLINE void stream_tile([[maybe_unused]] const int32_t* source,
                                     [[maybe_unused]] size_t stride) {
    GNOMON_AMX("tileloaddt1 (%0,%1,4), %%tmm%c2" ::"r"(source), "r"(stride), "n"(kTile));
  }
  template <int kTile>
  static HWY_INLINE void store_tile([[maybe_unused]] int32_t* destination,
                                    [[maybe_unused]] size_t stride) {
    GNOMON_AMX("tilestored %%tmm%c2, (%0,%1,4)" ::"r"(destination), "r"(stride), "n"(kTile));
  }
  template <amx::InputType kType, int kC, int kA, int kB>
  static HWY_INLINE void multiply_tiles() {
    if constexpr (kType == amx::InputType::kS8U8)
      GNOMON_AMX("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kC), "n"(kA), "n"(kB));
    if constexpr (kType == amx::InputType::kU8S8)
      GNOMON_AMX("tdpbusd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kC), "n"(kA), "n"(kB));
    if constexpr (kType == amx::InputType::kS8S8)
      GNOMON_AMX("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kC), "n"(kA), "n"(kB));
    if constexpr (kType == amx::InputType::kBf16)
      GNOMON_AMX("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"n"(kC), "n"(kA), "n"(kB));
  }
};

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
