// Packs the operands of attention. In int16 each query, key and value has its own scale, so that
// no token's codes depend on another token.

// Highway includes this file once for each target, so the include guard toggles.
#if defined(GNOMON_ENCODER_ATTENTION_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GNOMON_ENCODER_ATTENTION_PACK_INL_H
#undef GNOMON_ENCODER_ATTENTION_PACK_INL_H
#else
#define GNOMON_ENCODER_ATTENTION_PACK_INL_H
#endif

#include <algorithm>
#include <utility>

#include "core/memory.h"
#include "encoder/cpu/attention.h"
#include "encoder/cpu/attention_gemm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {

using encoder::cpu::get_visible_keys;

/// The largest int16 code of V.
inline constexpr float kMaxValueCode = 8191;

HWY_INLINE F32 load_floats(const int32_t* source) {
  return hn::BitCast(kF32, hn::Load(kI32, source));
}
HWY_INLINE void store_floats(F32 values, int32_t* destination) {
  hn::Store(hn::BitCast(kI32, values), kI32, destination);
}

/// Returns at least `size` elements of `scratch`, with unspecified values.
HWY_INLINE int32_t* reserve_scratch(AlignedArray<int32_t>& scratch, size_t size) {
  if (scratch.size() < size) scratch = AlignedArray<int32_t>(size + size / 4);
  return scratch.data();
}

HWY_INLINE void transpose_tile(F32 (&tile)[kLanes]) {
#pragma GCC unroll 4
  for (size_t size = 1; size < kLanes; size *= 2) {
    F32 interleaved[kLanes];
#pragma GCC unroll 8
    for (size_t i = 0; i < kLanes / 2; ++i) {
      interleaved[2 * i] = hn::InterleaveWholeLower(kF32, tile[i], tile[i + kLanes / 2]);
      interleaved[2 * i + 1] = hn::InterleaveWholeUpper(kF32, tile[i], tile[i + kLanes / 2]);
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < kLanes; ++i) tile[i] = interleaved[i];
  }
}

template <class Gemm>
struct OperandPacker {
  static constexpr bool kIsQuantized = Gemm::kTargetNorm != 0;
  /// The number of values in kLanes steps.
  static constexpr size_t kGroupSize = Gemm::kValuesPerStep * kLanes;

  /// The dequantization scale of a query or key with this sum of squares.
  static HWY_INLINE F32 compute_scale(F32 sum_of_squares) {
    if (!kIsQuantized) return hn::Set(kF32, 1);
    return hn::MulAdd(hn::Sqrt(sum_of_squares),
                      hn::Set(kF32, kIsQuantized ? 1 / Gemm::kTargetNorm : 0),
                      hn::Set(kF32, 1e-18F));
  }
  static HWY_INLINE F32 apply_scale(F32 values, F32 scale) {
    return kIsQuantized ? hn::Mul(values, scale) : values;
  }

  /// Packs one row of an A operand. `load_values(k)` must return zeros from `size` up to a multiple
  /// of kGroupSize. It can read from `steps`.
  template <class LoadValues>
  static HWY_INLINE void pack_row(const LoadValues& load_values, size_t size, int32_t* steps) {
    for (size_t k = 0; k < size; k += kGroupSize, steps += kLanes) {
      const F32 low = load_values(k);
      hn::Store(Gemm::pack_step(low, kGroupSize > kLanes ? load_values(k + kLanes) : low), kI32,
                steps);
    }
  }

  /// `steps` is [kScoreTermCount, count_steps(head_dim)]. Returns the factor that converts the
  /// query's scores to base-2 logits.
  static HWY_INLINE F32 pack_query(const float* query, size_t head_dim, float logit_scale,
                                   int32_t* steps) {
    F32 sum_of_squares = hn::Zero(kF32);
    for (size_t k = 0; kIsQuantized && k < head_dim; k += kLanes) {
      const F32 values = load_bounded(query, k, head_dim);
      sum_of_squares = hn::MulAdd(values, values, sum_of_squares);
    }
    const F32 scale = compute_scale(hn::SumOfLanes(kF32, sum_of_squares));
    const F32 multiplier = hn::Div(hn::Set(kF32, kIsQuantized ? 1 : logit_scale), scale);
#pragma GCC unroll 3
    for (size_t term = 0; term < Gemm::kScoreTermCount; ++term) {
      const auto load_values = [&](size_t k) GNOMON_INLINE_LAMBDA {
        const F32 values = hn::Mul(load_bounded(query, k, head_dim), multiplier);
        return term == 2 ? Gemm::compute_residual(values) : values;
      };
      pack_row(load_values, head_dim, steps + term * Gemm::count_steps(head_dim));
    }
    return hn::Mul(scale, hn::Set(kF32, logit_scale));
  }
};

/// K and V of one head, as the B operands of S = Q * K^T and O = P * V. The methods take positions
/// in the sequence, which are multiples of kGroupSize.
template <class Gemm>
class PackedKeyValues {
 public:
  using Packer = OperandPacker<Gemm>;
  static constexpr size_t kGroupSize = Packer::kGroupSize;

  /// The object uses this thread's scratch memory.
  explicit PackedKeyValues(const encoder::cpu::AttentionParams& params)
      : params_(params),
        head_dim_(params.config.head_dim),
        range_(get_visible_keys(params.config, params.query_range, params.token_count)),
        first_key_(range_.begin / kGroupSize * kGroupSize),
        key_count_(round_up(range_.end - first_key_, amx::kBlockSize)),
        key_step_count_(Gemm::kScoreTermCount * Gemm::count_steps(head_dim_)),
        // The extra step spreads the micro-panels over the cache sets.
        value_stride_(key_count_ / Gemm::kValuesPerStep + 1) {
    thread_local AlignedArray<int32_t> scratch;
    keys_ = reserve_scratch(scratch, (key_step_count_ + 2) * key_count_ +
                                         round_up(head_dim_, amx::kBlockSize) * value_stride_);
    key_scales_ = keys_ + key_step_count_ * key_count_;
    value_scales_ = key_scales_ + key_count_;
    values_ = value_scales_ + key_count_;
  }

  size_t get_group_count() const { return ceil_div(range_.end - first_key_, kGroupSize); }
  void pack_groups(IndexRange groups) const {
    thread_local AlignedArray<int32_t> scratch;
    int32_t* transposed = reserve_scratch(scratch, round_up(head_dim_, kLanes) * kLanes);
    for (size_t group = groups.begin; group < groups.end; ++group) {
      const size_t first_key = first_key_ + group * kGroupSize;
      for (size_t key = first_key; key < std::min(first_key + kGroupSize, range_.end);
           key += kLanes)
        pack_keys(key, transposed);
      pack_values(first_key);
    }
  }

  size_t get_key_step_count() const { return key_step_count_; }
  /// [micro-panel of keys, key_step_count, kLanes]
  int32_t* get_keys(size_t key) const { return keys_ + (key - first_key_) * key_step_count_; }
  size_t get_value_stride() const { return value_stride_; }
  /// [micro-panel of head_dim, value_stride, kLanes]
  int32_t* get_values(size_t key) const {
    return values_ + (key - first_key_) / Gemm::kValuesPerStep * kLanes;
  }
  /// The bits of each token's float32 dequantization scale.
  int32_t* get_key_scales(size_t key) const { return key_scales_ + (key - first_key_); }
  int32_t* get_value_scales(size_t key) const { return value_scales_ + (key - first_key_); }

 private:
  /// Packs one micro-panel. Keys outside the range repeat one inside it, and are always masked.
  HWY_INLINE void pack_keys(size_t first_key, int32_t* transposed) const {
    const size_t head_dim = head_dim_;
    F32 squares[2] = {hn::Zero(kF32), hn::Zero(kF32)};
    for (size_t column = 0; column < head_dim; column += kLanes) {
      F32 tile[kLanes];
#pragma GCC unroll 16
      for (size_t i = 0; i < kLanes; ++i) {
        const size_t key = std::clamp(first_key + i, range_.begin, range_.end - 1);
        tile[i] = load_bounded(params_.keys + key * params_.stride, column, head_dim);
      }
      transpose_tile(tile);
#pragma GCC unroll 16
      for (size_t i = 0; i < kLanes; ++i) {
        squares[i % 2] = hn::MulAdd(tile[i], tile[i], squares[i % 2]);
        store_floats(tile[i], transposed + (column + i) * kLanes);
      }
    }
    const F32 scale = Packer::compute_scale(hn::Add(squares[0], squares[1]));
    const F32 inverse_scale = hn::Div(hn::Set(kF32, 1), scale);
    store_floats(scale, get_key_scales(first_key));
    int32_t* steps = get_keys(first_key);
#pragma GCC unroll 3
    for (size_t term = 0; term < Gemm::kScoreTermCount; ++term) {
      const auto load_row = [&](size_t k) GNOMON_INLINE_LAMBDA {
        if (k >= head_dim) return hn::Zero(kF32);
        const F32 values = Packer::apply_scale(load_floats(transposed + k * kLanes), inverse_scale);
        return term == 1 ? Gemm::compute_residual(values) : values;
      };
      for (size_t step = 0; step < Gemm::count_steps(head_dim); ++step, steps += kLanes) {
        const size_t k = step / kLanes * kGroupSize + step % kLanes;
        hn::Store(Gemm::pack_step(load_row(k), load_row(k + kLanes)), kI32, steps);
      }
    }
  }

  /// Packs one group. The values of keys outside the range are zero.
  HWY_INLINE void pack_values(size_t first_key) const {
    const size_t head_dim = head_dim_;
    const size_t begin = std::max(range_.begin, first_key) - first_key;
    const size_t end = std::min(range_.end - first_key, kGroupSize);
    const float* rows = params_.values + first_key * params_.stride;
    const size_t stride = params_.stride;
    HWY_ALIGN float inverse_scales[kGroupSize] = {};
    for (size_t i = begin; Packer::kIsQuantized && i < end; ++i) {
      F32 magnitudes = hn::Zero(kF32);
      for (size_t k = 0; k < head_dim; k += kLanes)
        magnitudes = hn::Max(magnitudes, hn::Abs(load_bounded(rows + i * stride, k, head_dim)));
      inverse_scales[i] = hn::ReduceMax(kF32, magnitudes);
    }
    for (size_t i = 0; Packer::kIsQuantized && i < kGroupSize; i += kLanes) {
      const F32 scale = hn::MulAdd(hn::Load(kF32, inverse_scales + i),
                                   hn::Set(kF32, 1 / kMaxValueCode), hn::Set(kF32, 1e-18F));
      store_floats(scale, get_value_scales(first_key) + i);
      hn::Store(hn::Div(hn::Set(kF32, 1), scale), kF32, inverse_scales + i);
    }
    int32_t* steps = get_values(first_key);
    const size_t value_stride = value_stride_;
    for (size_t step = 0; step < Gemm::count_steps(end); ++step) {
      for (size_t k = 0; k < head_dim; k += kLanes) {
        const auto load_row = [&](size_t i) GNOMON_INLINE_LAMBDA {
          if (i < begin || i >= end) return hn::Zero(kF32);
          return Packer::apply_scale(load_bounded(rows + i * stride, k, head_dim),
                                     hn::Set(kF32, inverse_scales[i]));
        };
        hn::Store(Gemm::pack_step(load_row(step), load_row(step + kLanes)), kI32,
                  steps + k * value_stride + step * kLanes);
      }
    }
  }

  const encoder::cpu::AttentionParams& params_;
  size_t head_dim_;
  IndexRange range_;
  size_t first_key_;
  size_t key_count_;
  size_t key_step_count_;
  size_t value_stride_;
  int32_t* keys_;
  int32_t* key_scales_;
  int32_t* value_scales_;
  int32_t* values_;
};

}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
