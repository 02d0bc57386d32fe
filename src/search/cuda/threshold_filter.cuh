#pragma once

#include <climits>

#include "search/cuda/row_ops.cuh"

namespace gnomon::search::gpu {

inline constexpr int kWarpQueryCount = 16;
/// One lane's fragment of the [kWarpQueryCount, kBlockRowCount] dot products, in the MMA
/// accumulator layout: element 4j + 2h + i of lane 4g + t is query g + 8h and row 8j + 2t + i.
/// `Dot` is int for int8 codes, and float for f16 codes.
template <class Dot>
using AccumulatorFragment = Dot[kBlockRowCount / 2];

/// The scan's epilogue for one warp. It converts accumulators to samples or candidates while they
/// are in registers. A row block shares its correction factors, so a thread first tests only its
/// maximum.
template <class Dot, bool kIsSampling>
class ThresholdFilter {
 public:
  struct QueueEntry {
    float upper_bound;
    uint32_t position : 28;
    uint32_t query : 4;
  };
  /// Candidates are queued until there is one per lane, so that their global memory accesses
  /// overlap.
  using Queue = QueueEntry[2 * kWarpSize];

  __device__ ThresholdFilter(const ScanParams& params, uint32_t first_query, Queue& queue)
      : params_(params), first_query_(first_query), queue_(queue) {
    for (int half = 0; half < 2; ++half) {
      const uint32_t query = first_query + get_lane() / 4 + 8 * half;
      const uint32_t clamped_query = min(query, params.queries.row_count - 1);
      const QuantizedQuery quantized = params.quantized_queries[clamped_query];
      const bool is_active = query == clamped_query && quantized.bound.is_finite;
      queries_[half] = {quantized.scale, quantized.bound.error_weight, quantized.bound.norm_weight,
                        __double2float_ru(quantized.centroid_dot + quantized.bound.absolute_error),
                        is_active
                            ? quantized.bound.compute_cutoff(params.states[clamped_query].threshold,
                                                             quantized.centroid_dot)
                            : NAN};
    }
  }

  /// `scan_index` is below `params.block_count`.
  __device__ uint32_t get_block_index(uint32_t scan_index) const {
    return params_.first_block + scan_index * params_.block_stride;
  }
  /// Call this before the matmul, to hide the latency of the load.
  __device__ BlockFactors load_factors(uint32_t scan_index) const {
    BlockFactors factors = params_.vectors.block_factors[get_block_index(scan_index)];
    // A sample must not overestimate, and the next block's maximum is at most this block's minimum.
    if (kIsSampling)
      factors.max_centroid_dot =
          params_.vectors.block_factors[get_block_index(scan_index) + 1].max_centroid_dot;
    return factors;
  }

  __device__ __forceinline__ void process_block(const AccumulatorFragment<Dot>& accumulators,
                                                uint32_t scan_index, const BlockFactors& factors) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const QueryFactors& query = queries_[half];
      const auto get_dot = [&](int i) { return accumulators[i / 2 * 4 + 2 * half + i % 2]; };
      Dot group_max[kGroupCount];
#pragma unroll
      for (int group = 0; group < kGroupCount; ++group) {
        group_max[group] = get_dot(group * kRowsPerGroup);
#pragma unroll
        for (int i = 1; i < kRowsPerGroup; ++i)
          group_max[group] = max(group_max[group], get_dot(group * kRowsPerGroup + i));
      }
      const Dot max_dot = max(max(group_max[0], group_max[1]), max(group_max[2], group_max[3]));
      const float margin =
          fmaf(query.error_weight, factors.error_norm, query.norm_weight * factors.norm);
      const float base =
          factors.max_centroid_dot + (kIsSampling ? -sample_error_bound_scale_ * margin : margin);
      const auto compute_bound = [&](Dot dot) {
        return fmaf(static_cast<float>(dot) * query.scale, factors.scale, base);
      };
      if constexpr (kIsSampling) {
        const size_t query_index = first_query_ + get_lane() / 4 + 8 * half;
        if (query_index >= params_.queries.row_count) continue;
        const auto compute_sample = [&](Dot dot) { return compute_bound(dot) + query.bias; };
        float* samples = params_.samples + query_index * params_.sample_stride;
        const uint32_t thread_index = 4 * scan_index + get_lane() % 4;
        if (params_.rows_per_sample == kRowsPerThread) {
          samples[thread_index] = compute_sample(max_dot);
        } else {
          reinterpret_cast<float4*>(samples)[thread_index] = {
              compute_sample(group_max[0]), compute_sample(group_max[1]),
              compute_sample(group_max[2]), compute_sample(group_max[3])};
        }
      } else if (__any_sync(kFullWarpMask, compute_bound(max_dot) >= query.cutoff)) {
#pragma unroll
        for (int group = 0; group < kGroupCount; ++group) {
          if (!__any_sync(kFullWarpMask, compute_bound(group_max[group]) >= query.cutoff)) continue;
          // Registers cannot be indexed dynamically, so a key is a dot product with its index in
          // the low three bits. The loop visits the keys in descending order.
          Dot keys[kRowsPerGroup];
#pragma unroll
          for (int i = 0; i < kRowsPerGroup; ++i)
            keys[i] = encode_key(get_dot(group * kRowsPerGroup + i), i);
          for (Dot key = -kMinKey;;) {
            Dot next_key = kMinKey;
#pragma unroll
            for (int i = 0; i < kRowsPerGroup; ++i)
              next_key = max(next_key, keys[i] < key ? keys[i] : kMinKey);
            key = next_key;
            const float upper_bound = compute_bound(decode_dot(key));
            const int i = group * kRowsPerGroup + decode_index(key);
            const uint32_t position = get_block_index(scan_index) * kBlockRowCount + i / 2 * 8 +
                                      get_lane() % 4 * 2 + i % 2;
            if (!enqueue_candidate(
                    key != kMinKey && upper_bound >= query.cutoff,
                    {__fadd_ru(upper_bound, query.bias), position, get_lane() / 4U + 8 * half}))
              break;
          }
        }
      }
    }
  }

  __device__ void finish() {
    if (!kIsSampling && queue_size_ > 0) flush_queue(queue_size_);
  }

 private:
  static constexpr int kGroupCount = kRowsPerThread / kRowsPerGroup;
  /// Every key is above this, and below its negation.
  static constexpr Dot kMinKey = -INT_MAX;

  struct QueryFactors {
    float scale;
    float error_weight;
    float norm_weight;
    float bias;    // centroid_dot + absolute_error, rounded up.
    float cutoff;  // NaN rejects every row.
  };

  __device__ static int encode_key(int dot, int index) { return dot * kRowsPerGroup + index; }
  __device__ static int decode_dot(int key) { return key >> 3; }
  __device__ static int decode_index(int key) { return key & (kRowsPerGroup - 1); }
  /// The error bound of f16 codes covers the overwritten mantissa bits.
  __device__ static float encode_key(float dot, int index) {
    return __int_as_float((__float_as_int(dot) & -kRowsPerGroup) | index);
  }
  __device__ static float decode_dot(float key) { return key; }
  __device__ static int decode_index(float key) { return decode_index(__float_as_int(key)); }

  /// Returns whether `is_candidate` is true in any lane.
  __device__ __forceinline__ bool enqueue_candidate(bool is_candidate, QueueEntry entry) {
    const unsigned lane_mask = __ballot_sync(kFullWarpMask, is_candidate);
    if (lane_mask == 0) return false;
    if (is_candidate) queue_[queue_size_ + __popc(lane_mask & ((1U << get_lane()) - 1))] = entry;
    queue_size_ += __popc(lane_mask);
    if (queue_size_ >= kWarpSize) flush_queue(kWarpSize);
    return true;
  }

  __device__ __forceinline__ void flush_queue(int entry_count) {
    __syncwarp();
    queue_size_ -= entry_count;
    write_candidates(queue_[queue_size_ + min(get_lane(), entry_count - 1)],
                     get_lane() < entry_count);
    __syncwarp();
  }

  __device__ __forceinline__ void write_candidates(QueueEntry entry, bool is_valid) const {
    const QuantizedVectorsView& vectors = params_.vectors;
    const size_t query = first_query_ + entry.query;
    // These loads are in flight during the atomic.
    const uint32_t row = vectors.position_to_row[entry.position];
    const float centroid_dot = vectors.centroid_dots[entry.position];
    const BlockFactors factors = vectors.block_factors[entry.position / kBlockRowCount];
    const float error_weight = params_.quantized_queries[query].bound.error_weight;
    const float norm_weight = params_.quantized_queries[query].bound.norm_weight;
    is_valid &= entry.position < vectors.rows.row_count;
    if (is_valid && params_.row_mask != nullptr)
      is_valid = (params_.row_mask[row / 64] >> row % 64 & 1) != 0;
    // One atomic per query, since atomics on one address are serialized.
    const unsigned peer_mask = __match_any_sync(kFullWarpMask, is_valid ? int(entry.query) : -1);
    const int peer_index = __popc(peer_mask & ((1U << get_lane()) - 1));
    uint32_t slot = 0;
    if (is_valid && peer_index == 0)
      slot = atomicAdd(&params_.states[query].candidate_count, __popc(peer_mask));
    slot = __shfl_sync(kFullWarpMask, slot, __ffs(peer_mask) - 1) + peer_index;
    if (const CandidateLists& lists = params_.candidates; is_valid && slot < lists.capacity) {
      // Replaces the block's max_centroid_dot by the row's own value.
      const float upper_bound =
          __fsub_ru(entry.upper_bound, __fsub_rd(factors.max_centroid_dot, centroid_dot));
      const float margin = fmaf(error_weight, factors.error_norm, norm_weight * factors.norm);
      lists.entries[query * lists.capacity + slot] = {
          {vectors.rows[row], upper_bound,
           upper_bound - (1 + compute_error_bound_scale(vectors.rows.dimension)) * margin}};
    }
  }

  const ScanParams& params_;
  uint32_t first_query_;
  Queue& queue_;
  QueryFactors queries_[2];
  /// A sample is the estimated score minus this fraction of the error bound.
  float sample_error_bound_scale_ =
      fminf(0.25F, compute_error_bound_scale(params_.queries.dimension));
  int queue_size_ = 0;
};

}  // namespace gnomon::search::gpu
