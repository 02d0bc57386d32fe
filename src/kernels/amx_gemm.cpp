// bf16, int8 and int16 GEMM on AMX. Bound by L2 bandwidth. Prefetching the next micro-panels of B
// and the cache lines of C during the tile multiplications makes it 10% faster than oneDNN.

#include "kernels/panel_gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/amx_gemm.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx-inl.h"
#include "kernels/panel_gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using amx::kBlockSize, amx::kTileSize;

/// Prefetches the two micro-panels after `b` while the `block_count` blocks that use `b` are
/// computed.
class MicroPanelPrefetcher {
 public:
  MicroPanelPrefetcher(const int32_t* b, size_t step_count, size_t block_count)
      : address_(b + kBlockSize * step_count), lines_per_tile_(ceil_div(kBlockSize, block_count)) {}

  /// Call this once for each tile of K.
  HWY_INLINE void prefetch_lines() {
    for (size_t i = 0; i < lines_per_tile_; ++i, address_ += kTileSize)
      __builtin_prefetch(address_, 0, 2);
  }

 private:
  const int32_t* address_;
  size_t lines_per_tile_;
};

void compute_amx_bf16_panel(const PanelGemmParams params) {
  const AmxScope amx_scope;
  for (size_t column = 0; column < params.column_count; column += kBlockSize) {
    const int32_t* b = params.b + column * params.step_count;
    const auto* bias = reinterpret_cast<const int32_t*>(params.bias + column);
    MicroPanelPrefetcher prefetcher(b, params.step_count, ceil_div(params.row_count, kBlockSize));
    for (size_t row = 0; row < params.row_count; row += kBlockSize) {
      auto* c = reinterpret_cast<int32_t*>(params.c + row * params.c_stride + column);
      const auto prefetch = [&](size_t begin_row, size_t end_row) GNOMON_INLINE_LAMBDA {
        prefetcher.prefetch_lines();
        for (size_t i = begin_row; i < end_row; ++i) {
          __builtin_prefetch(c + i * params.c_stride, 1);
          __builtin_prefetch(c + i * params.c_stride + kTileSize, 1);
        }
      };
      amx_scope.multiply<amx::InputType::kBf16>({params.a + row * params.a_stride, params.a_stride,
                                                 b, params.step_count, c, params.c_stride, bias},
                                                prefetch);
    }
  }
}

/// Each value has kByteCount bytes, so the micro-kernel's block holds kByteCount^2 byte products
/// for each output. They are combined and dequantized during the next block's tile multiplications.
template <size_t kByteCount>
void compute_amx_integer_panel(const PanelGemmParams params) {
  constexpr bool kIsInt8 = kByteCount == 1;
  constexpr size_t kOutputBlockSize = kBlockSize / kByteCount;
  const AmxScope amx_scope;
  alignas(64) int32_t sums[kBlockSize * kBlockSize];
  size_t previous_row = params.row_count;
  size_t previous_column = 0;
  const auto dequantize_rows = [&](size_t begin, size_t end) GNOMON_INLINE_LAMBDA {
    for (size_t i = begin; i < std::min(end, params.row_count - previous_row); ++i) {
      for (size_t lane = 0; lane < kOutputBlockSize; lane += kLanes) {
        const auto load_sum = [&](size_t product) GNOMON_INLINE_LAMBDA {
          return hn::Load(kI32, sums + i * kByteCount * kBlockSize + product * kTileSize + lane);
        };
        I32 sum = load_sum(0);
        if constexpr (!kIsInt8) {
          // Intermediate values can wrap around, but the total fits in int32.
          sum = hn::Add(hn::ShiftLeft<8>(sum), hn::Add(load_sum(1), load_sum(2)));
          sum = hn::Add(hn::ShiftLeft<8>(sum), load_sum(3));
        }
        store_dequantized<kIsInt8>(params, previous_row + i, previous_column + lane, sum);
      }
    }
  };
  for (size_t column = 0; column < params.column_count; column += kOutputBlockSize) {
    const int32_t* b = params.b + kByteCount * column * params.step_count;
    MicroPanelPrefetcher prefetcher(b, params.step_count,
                                    ceil_div(params.row_count, kOutputBlockSize));
    for (size_t row = 0; row < params.row_count; row += kOutputBlockSize) {
      amx_scope.multiply<kIsInt8 ? amx::InputType::kU8S8 : amx::InputType::kS8S8>(
          {params.a + row * params.a_stride, params.a_stride / kByteCount, b, params.step_count,
           sums, kBlockSize},
          [&](size_t begin_row, size_t end_row) GNOMON_INLINE_LAMBDA {
            prefetcher.prefetch_lines();
            dequantize_rows(begin_row / kByteCount, end_row / kByteCount);
          });
      previous_row = row;
      previous_column = column;
    }
  }
  dequantize_rows(0, kOutputBlockSize);
}

void run_amx_gemm_impl(GemmKernel kernel, const PanelGemmParams& params) {
  if (kernel == GemmKernel::kAmxBf16) return compute_amx_bf16_panel(params);
  kernel == GemmKernel::kAmxInt8 ? compute_amx_integer_panel<1>(params)
                                 : compute_amx_integer_panel<2>(params);
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(run_amx_gemm_impl);

void run_amx_gemm(GemmKernel kernel, const PanelGemmParams& params) {
  HWY_DYNAMIC_DISPATCH(run_amx_gemm_impl)(kernel, params);
}

}  // namespace gnomon
#endif
