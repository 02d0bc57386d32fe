// Tiled attention with an online softmax. K and V are packed once. A task then takes
// kQueryBlockSize queries through each block of kKeyBlockSize keys that they attend to, Gemm::kRows
// queries at a time, so a window or a causal mask costs only the keys that it leaves. In f32 it is
// bound by the GEMMs, and in 16 bits also by the exponentials.
//
// In int16 the probabilities of each block of keys have their own scale, so an attention sink
// cannot round the keys of other blocks to zero. Blocks start at fixed positions, which makes a
// query's bits independent of the other queries.

#include "encoder/cpu/attention.h"

#include <cmath>
#include <numbers>

#include "kernels/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "encoder/cpu/attention.cpp"
#include <hwy/foreach_target.h>

#include "encoder/cpu/attention_pack-inl.h"
#include "encoder/cpu/exp2-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gnomon::HWY_NAMESPACE {
namespace {

using encoder::cpu::AttentionParams;

constexpr size_t kQueryBlockSize = 96;
constexpr size_t kKeyBlockSize = 256;
/// The extra cache line spreads a column over the cache sets.
constexpr size_t kScoreStride = kKeyBlockSize + 16;
/// The maximum sum of the int16 probabilities in one lane. Each then fits in int16, and the sum
/// over all lanes, with its rounding errors and times kMaxValueCode, fits in int32.
constexpr float kMaxLaneSum = std::min(32700.0F, 262000.0F / kLanes);
/// A smaller probability changes no sum, and would multiply to slow subnormals.
constexpr float kMinLogit = -60;

/// The softmax of one query over some of its keys.
struct SoftmaxState {
  /// An implicit constructor would lack the target attribute that NEON vectors' constructors need.
  HWY_ATTR SoftmaxState() {}  // NOLINT(modernize-use-equals-default)

  F32 max_logit;
  /// The sums of 2^(logit - max_logit) in each lane.
  F32 sums;
  /// The dequantization scale of the packed probabilities.
  F32 scale;
};

/// Computes one head for up to kQueryBlockSize queries.
template <class Gemm>
class QueryBlock {
 public:
  QueryBlock(const AttentionParams& params, const PackedKeyValues<Gemm>& key_values)
      : params_(params),
        key_values_(key_values),
        head_dim_(params.config.head_dim),
        head_stride_(round_up(head_dim_, amx::kBlockSize)),
        query_stride_(Gemm::kScoreTermCount * head_stride_),
        logit_scale_(std::numbers::log2e_v<float> * params.config.scale) {
    thread_local AlignedArray<int32_t> scratch;
    queries_ = reserve_scratch(scratch, kQueryBlockSize * (query_stride_ + head_stride_) +
                                            kRows * (kScoreStride + head_stride_));
    accumulators_ = queries_ + kQueryBlockSize * query_stride_;
    scores_ = accumulators_ + kQueryBlockSize * head_stride_;
    block_outputs_ = scores_ + kRows * kScoreStride;
  }

  /// `head` is the column of the queries and of the output, at position 0.
  HWY_INLINE void run(float* head, IndexRange queries) {
    head_ = head;
    first_query_ = queries.begin;
    for (size_t i = 0; i < queries.size(); ++i) {
      query_scales_[i] = Packer::pack_query(head + (queries.begin + i) * params_.stride, head_dim_,
                                            logit_scale_, queries_ + i * query_stride_);
    }
    const IndexRange keys = get_keys(queries);
    for (size_t block = keys.begin / kKeyBlockSize * kKeyBlockSize; block < keys.end;
         block += kKeyBlockSize) {
      for (size_t query = queries.begin; query < queries.end; query += kRows)
        process_tile({query, std::min(query + kRows, queries.end)}, block);
    }
  }

 private:
  using Packer = OperandPacker<Gemm>;
  static constexpr size_t kRows = Gemm::kRows;
  static constexpr size_t kGroupSize = Packer::kGroupSize;

  HWY_INLINE IndexRange get_keys(IndexRange queries) const {
    return get_visible_keys(params_.config, queries, params_.token_count);
  }
  /// The result is empty, or reversed, if the queries attend to no key of the block.
  HWY_INLINE IndexRange get_keys_in_block(IndexRange queries, size_t block) const {
    const IndexRange keys = get_keys(queries);
    return {std::max(keys.begin, block), std::min(keys.end, block + kKeyBlockSize)};
  }

  HWY_INLINE void process_tile(IndexRange queries, size_t block) {
    const IndexRange keys = get_keys_in_block(queries, block);
    if (keys.begin >= keys.end) return;
    const size_t first_key = keys.begin / kGroupSize * kGroupSize;
    const size_t key_count = keys.end - first_key;
    gemm_.multiply(
        {queries_ + (queries.begin - first_query_) * query_stride_, query_stride_,
         key_values_.get_keys(first_key), key_values_.get_key_step_count(), scores_, kScoreStride},
        queries.size(), ceil_div(key_count, kLanes));

    // Each stage has its own loop, so that a row's horizontal reductions overlap the next row.
    IndexRange columns[kRows];
    SoftmaxState states[kRows];
    for (size_t r = 0; r < queries.size(); ++r) {
      const size_t query = queries.begin + r;
      const auto [begin, end] = get_keys_in_block({query, query + 1}, block);
      columns[r] = begin < end ? IndexRange{begin - first_key, end - first_key} : IndexRange{};
      if (begin < end)
        states[r].max_logit =
            compute_logits(scores_ + r * kScoreStride, columns[r], query, first_key);
    }
    for (size_t r = 0; r < queries.size(); ++r) {
      if (block == 0) prefetch_next_head(queries.begin + r);
      if (columns[r].end > 0)
        compute_softmax(scores_ + r * kScoreStride, columns[r], first_key, key_count, states[r]);
    }
    gemm_.multiply({.a = scores_,
                    .a_stride = kScoreStride,
                    .b = key_values_.get_values(first_key),
                    .step_count = Gemm::count_steps(key_count),
                    .c = block_outputs_,
                    .c_stride = head_stride_,
                    .b_stride = key_values_.get_value_stride()},
                   queries.size(), ceil_div(head_dim_, kLanes));
    for (size_t r = 0; r < queries.size(); ++r) {
      if (columns[r].end > 0)
        merge_block(queries.begin + r, block, block_outputs_ + r * head_stride_, states[r]);
    }
  }

  /// Converts `columns` of a row of scores to base-2 logits in place, and returns their maximum.
  /// The other columns of their groups become minus infinity. Column 0 is `first_key`.
  HWY_INLINE F32 compute_logits(int32_t* row, IndexRange columns, size_t query,
                                size_t first_key) const {
    const float* bias = params_.bias != nullptr ? params_.bias + query - first_key : nullptr;
    const int32_t* key_scales = key_values_.get_key_scales(first_key);
    const F32 query_scale = query_scales_[query - first_query_];
    const F32 bias_scale = hn::Set(kF32, logit_scale_);
    const auto compute_logit = [&](size_t column) GNOMON_INLINE_LAMBDA {
      const F32 score = Gemm::to_float(hn::Load(kI32, row + column));
      const F32 logit = Packer::apply_scale(
          Packer::apply_scale(score, load_floats(key_scales + column)), query_scale);
      if (bias == nullptr) return logit;
      return hn::MulAdd(hn::Reverse(kF32, hn::LoadU(kF32, bias - column - (kLanes - 1))),
                        bias_scale, logit);
    };
    const F32 masked = hn::Set(kF32, -HUGE_VALF);
    const size_t first = columns.begin / kLanes * kLanes;
    const size_t last = (columns.end - 1) / kLanes * kLanes;
    const auto precedes_columns = hn::FirstN(kF32, columns.begin - first);
    F32 max_logit =
        hn::IfThenElse(hn::FirstN(kF32, columns.end - last), compute_logit(last), masked);
    if (first == last) max_logit = hn::IfThenElse(precedes_columns, masked, max_logit);
    store_floats(max_logit, row + last);
    if (first < last) {
      const F32 logit = hn::IfThenElse(precedes_columns, masked, compute_logit(first));
      max_logit = hn::Max(max_logit, logit);
      store_floats(logit, row + first);
    }
#pragma GCC unroll 2
    for (size_t column = first + kLanes; column < last; column += kLanes) {
      const F32 logit = compute_logit(column);
      max_logit = hn::Max(max_logit, logit);
      store_floats(logit, row + column);
    }
    if (first % kGroupSize != 0) store_floats(masked, row + first - kLanes);
    if ((last + kLanes) % kGroupSize != 0) store_floats(masked, row + last + kLanes);
    return hn::MaxOfLanes(kF32, max_logit);
  }

  /// Converts a row of logits to a packed row of `key_count` unnormalized probabilities, in place.
  /// In int16 they absorb the dequantization scales of V. Sets `state.sums` and `state.scale`.
  HWY_INLINE void compute_softmax(int32_t* row, IndexRange columns, size_t first_key,
                                  size_t key_count, SoftmaxState& state) const {
    const size_t begin = columns.begin / kGroupSize * kGroupSize;
    const size_t size = round_up(columns.end, kGroupSize) - begin;
    int32_t* logits = row + begin;
    int32_t* steps = row + begin / Gemm::kValuesPerStep;
    const F32 max_logit = state.max_logit;
    F32 sums = hn::Zero(kF32);
    const auto compute_probability = [&](size_t i) GNOMON_INLINE_LAMBDA {
      const F32 exponent = hn::Sub(load_floats(logits + i), max_logit);
      const F32 min_logit = hn::Set(kF32, kMinLogit);
      const F32 probability = hn::IfThenZeroElse(hn::Lt(exponent, min_logit),
                                                 compute_exp2<Gemm::kValuesPerStep == 2>(exponent));
      sums = hn::Add(sums, probability);
      return probability;
    };
    F32 scale = hn::Set(kF32, 1);
    if constexpr (Packer::kIsQuantized) {
      const int32_t* value_scales = key_values_.get_value_scales(first_key) + begin;
      F32 scaled_sums = hn::Zero(kF32);
#pragma GCC unroll 2
      for (size_t i = 0; i < size; i += kLanes) {
        const F32 scaled = hn::Mul(compute_probability(i), load_floats(value_scales + i));
        scaled_sums = hn::Add(scaled_sums, scaled);
        store_floats(scaled, logits + i);
      }
      scale = hn::Mul(hn::MaxOfLanes(kF32, scaled_sums), hn::Set(kF32, 1 / kMaxLaneSum));
      const F32 inverse_scale = hn::Div(hn::Set(kF32, 1), scale);
      const auto load_scaled = [&](size_t i) GNOMON_INLINE_LAMBDA {
        return hn::Mul(load_floats(logits + i), inverse_scale);
      };
      Packer::pack_row(load_scaled, size, steps);
    } else {
      Packer::pack_row(compute_probability, size, steps);
    }
    state.sums = sums;
    state.scale = scale;
    const auto zero_groups = [&](size_t begin_column, size_t end_column) GNOMON_INLINE_LAMBDA {
      for (size_t column = begin_column; column < end_column; column += kGroupSize)
        hn::Store(pin_to_register(hn::Zero(kI32)), kI32, row + column / Gemm::kValuesPerStep);
    };
    zero_groups(0, begin);
    zero_groups(begin + size, key_count);
  }

  /// Adds one block's P * V to the query's accumulators. Its last block writes the output.
  HWY_INLINE void merge_block(size_t query, size_t block, const int32_t* block_output,
                              SoftmaxState state) {
    const IndexRange keys = get_keys({query, query + 1});
    const bool is_first = keys.begin >= block;
    const bool is_last = keys.end <= block + kKeyBlockSize;
    SoftmaxState& running = running_states_[query - first_query_];
    F32 rescale_factor = hn::Zero(kF32);
    if (!is_first) {
      const F32 max_logit = hn::Max(running.max_logit, state.max_logit);
      const auto compute_factor = [&](F32 logit) GNOMON_INLINE_LAMBDA {
        return compute_exp2(hn::Max(hn::Set(kF32, kMinLogit), hn::Sub(logit, max_logit)));
      };
      rescale_factor = compute_factor(running.max_logit);
      const F32 block_factor = compute_factor(state.max_logit);
      state.max_logit = max_logit;
      state.sums = hn::MulAdd(running.sums, rescale_factor, hn::Mul(state.sums, block_factor));
      state.scale = hn::Mul(state.scale, block_factor);
    }
    if (is_last) {
      const F32 inverse_sum = hn::Div(hn::Set(kF32, 1), hn::SumOfLanes(kF32, state.sums));
      rescale_factor = hn::Mul(rescale_factor, inverse_sum);
      state.scale = hn::Mul(state.scale, inverse_sum);
    } else {
      running = state;
    }
    int32_t* accumulators = accumulators_ + (query - first_query_) * head_stride_;
    float* output = head_ + query * params_.stride;
    const size_t head_dim = head_dim_;
    for (size_t k = 0; k < head_dim; k += kLanes) {
      F32 result = hn::Mul(Gemm::to_float(hn::Load(kI32, block_output + k)), state.scale);
      if (!is_first) result = hn::MulAdd(load_floats(accumulators + k), rescale_factor, result);
      is_last ? store_bounded(result, output, k, head_dim) : store_floats(result, accumulators + k);
    }
  }

  /// A head reads too few cache lines of each row to train the hardware prefetcher.
  HWY_INLINE void prefetch_next_head(size_t token) const {
    for (size_t column = head_dim_; column < 2 * head_dim_; column += 16) {
      for (const float* input : {static_cast<const float*>(head_), params_.keys, params_.values})
        __builtin_prefetch(input + token * params_.stride + column, 0, 2);
    }
  }

  Gemm gemm_;
  const AttentionParams& params_;
  const PackedKeyValues<Gemm>& key_values_;
  size_t head_dim_;
  size_t head_stride_;
  size_t query_stride_;
  float logit_scale_;
  float* head_ = nullptr;
  size_t first_query_ = 0;
  /// [kQueryBlockSize, query_stride]
  int32_t* queries_;
  /// [kQueryBlockSize, head_stride]
  int32_t* accumulators_;
  /// [kRows, kScoreStride]
  int32_t* scores_;
  /// [kRows, head_stride]
  int32_t* block_outputs_;
  F32 query_scales_[kQueryBlockSize];
  SoftmaxState running_states_[kQueryBlockSize];
};

template <class Gemm>
HWY_NOINLINE void run_attention(const AttentionParams& params, size_t thread_count) {
  constexpr size_t kGroupsPerTask = 8;
  const PackedKeyValues<Gemm> key_values(params);
  parallel_for_blocks(key_values.get_group_count(), kGroupsPerTask, thread_count,
                      [&](IndexRange groups, size_t) HWY_ATTR { key_values.pack_groups(groups); });
  const size_t head_count = params.config.head_count / params.config.kv_head_count;
  const IndexRange queries = params.query_range;
  const size_t block_count = ceil_div(queries.size(), kQueryBlockSize);
  parallel_for(block_count * head_count, thread_count, [&](size_t task, size_t) HWY_ATTR {
    // Under a causal mask the last queries cost the most, so they start first.
    const size_t begin = queries.begin + (block_count - 1 - task / head_count) * kQueryBlockSize;
    QueryBlock<Gemm>(params, key_values)
        .run(params.queries + task % head_count * params.config.head_dim,
             {begin, std::min(begin + kQueryBlockSize, queries.end)});
  });
}

void compute_attention_impl(const AttentionParams& params, AttentionKernel kernel,
                            size_t thread_count) {
  if constexpr (kTargetSupportsAmx) {
    if (kernel == AttentionKernel::kAmxBf16)
      return run_attention<Bf16AttentionGemm<false>>(params, thread_count);
    if (kernel == AttentionKernel::kAmxCompensatedBf16)
      return run_attention<Bf16AttentionGemm<true>>(params, thread_count);
  }
  kernel == AttentionKernel::kF32 ? run_attention<F32AttentionGemm>(params, thread_count)
                                  : run_attention<Int16AttentionGemm>(params, thread_count);
}

}  // namespace
}  // namespace gnomon::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gnomon {

HWY_EXPORT(compute_attention_impl);

void encoder::cpu::compute_attention(const AttentionParams& params, Precision precision,
                                     size_t thread_count) {
  if (params.query_range.size() == 0) return;
  HWY_DYNAMIC_DISPATCH(compute_attention_impl)
  (params, get_kernels().get_attention(precision), thread_count);
}

}  // namespace gnomon
#endif
