#pragma once

#include "encoder/cuda/attention.h"
#include "encoder/cuda/quantize.cuh"

namespace gnomon::encoder::gpu {

inline constexpr int kKeyTileSize = 64;
/// The number of 16-key fragments in a key tile.
inline constexpr int kKeyFragmentCount = kKeyTileSize / 16;

/// The keys of a sequence that a range of its queries attends to.
struct KeyRange {
  __device__ KeyRange(const AttentionParams& params, int sequence_length, int first_query,
                      int query_count)
      : begin(max(0, first_query - params.backward_distance)),
        end(first_query < sequence_length
                ? min(sequence_length, first_query + query_count + params.forward_distance)
                : 0) {}

  __device__ bool intersects(int first_key, int key_count) const {
    return first_key < end && first_key + key_count > begin;
  }

  int begin;
  int end;
};

/// The mask of a warp's 16 queries on one key tile. Keys are indices within the tile.
class KeyTileMask {
 public:
  __device__ KeyTileMask(const AttentionParams& params, int sequence_length, int first_query,
                         int first_key)
      : first_key_(first_query - params.backward_distance - first_key),
        last_key_(first_query + params.forward_distance - first_key),
        last_valid_key_(first_query < sequence_length ? sequence_length - 1 - first_key : -1) {}

  /// Whether some query sees one of these keys.
  __device__ bool is_any_visible(int first_key, int key_count) const {
    return first_key <= min(last_key_ + 15, last_valid_key_) && first_key + key_count > first_key_;
  }
  /// Whether every query sees all of these keys.
  __device__ bool are_all_visible(int first_key, int key_count) const {
    return first_key >= first_key_ + 15 &&
           first_key + key_count - 1 <= min(last_key_, last_valid_key_);
  }
  __device__ int get_first_key(int query) const { return first_key_ + query; }
  __device__ int get_last_key(int query) const { return min(last_key_ + query, last_valid_key_); }

 private:
  /// The range of the first query, which can extend beyond the tile and the sequence.
  int first_key_;
  int last_key_;
  int last_valid_key_;
};

/// FlashAttention's online softmax for the 16 queries of a warp. It keeps a running maximum and sum
/// per row across key tiles, so the scores stay in registers.
template <class T, int kHeadDim>
class OnlineSoftmax {
 public:
  /// The columns of one wgmma.
  static constexpr int kChunkSize = kHeadDim < 64 ? kHeadDim : 64;
  using Scores = float[kKeyTileSize / 2];
  using Probabilities = Fragment[kKeyFragmentCount];

  /// The unnormalized output, [16, kHeadDim] in fragment layout. The caller adds P * V to it.
  float accumulators[kHeadDim / kChunkSize][kChunkSize / 2];

  // With `= {}`, the compiler copies a constant in a loop, which puts the array in local memory.
  __device__ __forceinline__ OnlineSoftmax() {
#pragma unroll
    for (int i = 0; i < kHeadDim / 2; ++i) get_accumulator(i) = 0;
  }

  __device__ __forceinline__ float& get_accumulator(int i) {
    return accumulators[i / (kChunkSize / 2)][i % (kChunkSize / 2)];
  }

  /// Converts `scores`, [16, kKeyTileSize], to unnormalized `probabilities`, and rescales
  /// `accumulators`. `bias_offset` is the index in `params.bias` for the first query and key.
  __device__ __forceinline__ void compute_softmax(const AttentionParams& params,
                                                  const KeyTileMask& mask, int bias_offset,
                                                  Scores& scores, Probabilities& probabilities) {
    if (params.bias == nullptr && mask.are_all_visible(0, kKeyTileSize))
      return exponentiate(params, scores, kKeyTileSize, probabilities);
    const int key_count = mask.get_last_key(15) + 1;
    apply_mask(params, mask, bias_offset, key_count, scores);
    exponentiate(params, scores, key_count, probabilities);
  }

  /// The epilogue: divides by the row sums, and writes the first `row_count` rows.
  __device__ __forceinline__ void store_output(T* output, size_t row_stride, int row_count) {
    const int lane = cuda::reload_lane();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = lane / 4 + 8 * half;
      const float inverse_sum = __fdividef(1, quad_reduce_sum(row_sum_[half]));
#pragma unroll
      for (int column = 0; column < kHeadDim; column += 32) {
        const uint4 vector = get_output_vector(half, column, inverse_sum);
        if (row < row_count)
          *reinterpret_cast<uint4*>(output + row * row_stride + column + lane % 4 * 8) = vector;
      }
    }
  }

  /// As above, for rows from `first_row` and columns from `first_column` of `output`.
  __device__ __forceinline__ void store_output(const QuantizedRows& output, int first_row,
                                               int first_column, int row_count) {
    const int lane = cuda::reload_lane();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float inverse_sum = __fdividef(1, quad_reduce_sum(row_sum_[half]));
#pragma unroll
      for (int column = 0; column < kHeadDim; column += kColumnMultiple) {
        Vector vectors[kColumnMultiple / 32];
#pragma unroll
        for (int i = 0; i < kColumnMultiple / 32; ++i) {
          const uint4 vector = get_output_vector(half, column + 32 * i, inverse_sum);
          load_vector(reinterpret_cast<const T*>(&vector), vectors[i]);
        }
        store_quantized(vectors, 1, output, first_row + row_count, first_row + lane / 4 + 8 * half,
                        first_column + column + lane % 4 * 8);
      }
    }
  }

 private:
  /// Returns this lane's 8 of the 32 columns from `column`, in row g + 8 * `half`.
  __device__ __forceinline__ uint4 get_output_vector(int half, int column, float scale) {
    Fragment pairs;
#pragma unroll
    for (int pair = 0, i = column / 2 + 2 * half; pair < 4; ++pair, i += 4)
      pairs[pair] = pack_pair<T>(get_accumulator(i) * scale, get_accumulator(i + 1) * scale);
    return transpose_quad(pairs);
  }

  /// Returns 0 if accumulator `i` is in row g, and 1 if it is in row g + 8.
  __device__ static constexpr int get_row(int i) { return i / 2 % 2; }

  __device__ static float approximate_exp2(float exponent) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(exponent));
    return result;
  }

  /// Fragments after the last visible key cost no exponentials.
  __device__ static bool is_skipped(int fragment, int key_count) {
    return fragment > 0 && 16 * fragment >= key_count;
  }

  /// Also adds the bias.
  __device__ __forceinline__ static void apply_mask(const AttentionParams& params,
                                                    const KeyTileMask& mask, int bias_offset,
                                                    int key_count, Scores& scores) {
    // Keys are relative to this lane's first, so that they are constants.
    const auto get_key = [](int i) { return i / 4 * 8 + i % 2; };
    const int lane = cuda::reload_lane();
    const int lane_query = lane / 4;
    const int lane_key = lane % 4 * 2;
    const float* bias = params.bias + (bias_offset + lane_query - lane_key);
    int first_keys[2];
    int last_keys[2];
    for (int row = 0; row < 2; ++row) {
      first_keys[row] = mask.get_first_key(lane_query + 8 * row) - lane_key;
      last_keys[row] = mask.get_last_key(lane_query + 8 * row) - lane_key;
    }
#pragma unroll
    for (int fragment = 0; fragment < kKeyFragmentCount; ++fragment) {
      if (is_skipped(fragment, key_count)) break;
      if (params.bias != nullptr && mask.is_any_visible(16 * fragment, 16)) {
#pragma unroll
        for (int i = 8 * fragment; i < 8 * fragment + 8; ++i)
          scores[i] += bias[8 * get_row(i) - get_key(i)];
      }
      if (mask.are_all_visible(16 * fragment, 16)) continue;
#pragma unroll
      for (int i = 8 * fragment; i < 8 * fragment + 8; ++i)
        scores[i] = get_key(i) >= first_keys[get_row(i)] && get_key(i) <= last_keys[get_row(i)]
                        ? scores[i]
                        : -INFINITY;
    }
  }

  __device__ __forceinline__ void update_row_max(const float (&lane_max)[2]) {
    float rescale_factors[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float new_max = fmaxf(row_max_[row], lane_max[row]);
      for (int offset = 1; offset < 4; offset *= 2)
        new_max = fmaxf(new_max, __shfl_xor_sync(kFullWarpMask, new_max, offset));
      rescale_factors[row] = approximate_exp2(row_max_[row] - new_max);
      row_max_[row] = new_max;
      row_sum_[row] *= rescale_factors[row];
    }
#pragma unroll
    for (int i = 0; i < kHeadDim / 2; ++i) get_accumulator(i) *= rescale_factors[get_row(i)];
  }

  __device__ __forceinline__ void exponentiate(const AttentionParams& params, const Scores& scores,
                                               int key_count, Probabilities& probabilities) {
    const float scale = params.scale * 1.44269504F;
    float new_max[2] = {-INFINITY, -INFINITY};
#pragma unroll
    for (int fragment = 0; fragment < kKeyFragmentCount; ++fragment) {
      if (is_skipped(fragment, key_count)) break;
#pragma unroll
      for (int i = 8 * fragment; i < 8 * fragment + 8; i += 2)
        new_max[get_row(i)] = fmaxf(new_max[get_row(i)], fmaxf(scores[i], scores[i + 1]));
    }
    // A stale maximum gives the same result, as long as the probabilities stay in T's range.
    constexpr float kMaxExponent = 8;
    if (__any_sync(kFullWarpMask, fmaxf(fmaf(new_max[0], scale, -row_max_[0]),
                                        fmaf(new_max[1], scale, -row_max_[1])) > kMaxExponent))
      update_row_max({new_max[0] * scale, new_max[1] * scale});
#pragma unroll
    for (int fragment = 0; fragment < kKeyFragmentCount; ++fragment) {
      if (is_skipped(fragment, key_count)) {
#pragma unroll
        for (int i = 0; i < 4; ++i) probabilities[fragment][i] = 0;
        continue;
      }
#pragma unroll
      for (int i = 8 * fragment; i < 8 * fragment + 8; i += 2) {
        const float low = approximate_exp2(fmaf(scores[i], scale, -row_max_[get_row(i)]));
        const float high = approximate_exp2(fmaf(scores[i + 1], scale, -row_max_[get_row(i)]));
        row_sum_[get_row(i)] += low + high;
        probabilities[fragment][i % 8 / 2] = pack_pair<T>(low, high);
      }
    }
  }

  /// This lane's partial sums; `store_output` reduces them over the quad.
  float row_sum_[2] = {};
  /// Of the scaled scores. Finite, so that a tile in which a query sees no key does not give NaN.
  float row_max_[2] = {-1e30F, -1e30F};
};

/// Calls `function(element type, head_dim)` with compile-time constants.
template <int kLargestHeadDim, class Function>
void dispatch_attention_variant(Precision precision, int head_dim, const Function& function) {
  if constexpr (kLargestHeadDim > 32) {
    if (head_dim < kLargestHeadDim)
      return dispatch_attention_variant<kLargestHeadDim / 2>(precision, head_dim, function);
  }
  dispatch_16_bit_type(precision, [&](auto type) {
    function(type, std::integral_constant<int, kLargestHeadDim>());
  });
}

}  // namespace gnomon::encoder::gpu
