#pragma once

#include "encoder/cuda/elementwise.cuh"
#include "encoder/cuda/quantize.cuh"

namespace gnomon::encoder::gpu {

/// Returns the column (x) and row (y) of tile `index`. Consecutive tiles cover a few rows and
/// columns, so that concurrent blocks share both operands in the L2 cache.
__device__ inline int2 get_tile_position(int index, int tile_row_count, int tile_column_count) {
  constexpr int kGroupRowCount = 8;
  const int first_row = index / (kGroupRowCount * tile_column_count) * kGroupRowCount;
  const int group_row_count = min(kGroupRowCount, tile_row_count - first_row);
  index -= first_row * tile_column_count;
  return {index / group_row_count, first_row + index % group_row_count};
}

/// One warp's accumulators, with the steps before and after the mainloop of every GEMM kernel. It
/// has kBlockCount blocks of 16 rows, which are 64 rows apart, and 32 * kVectorCount columns. Lane
/// 4g + t holds rows g and g + 8 of each block, and columns 8t to 8t + 7 of every 32.
template <class T, int kBlockCount, int kVectorCount, bool kIsFp8 = false>
class GemmTile {
 public:
  static constexpr int kRowCount = 2 * kBlockCount;
  /// The accumulators of at most 128 columns of one block.
  static constexpr int kChunkSize = kVectorCount < 4 ? 16 * kVectorCount : 64;
  static constexpr int kChunkCount = kBlockCount * 16 * kVectorCount / kChunkSize;

  float accumulators[kChunkCount][kChunkSize];

  /// Loads the statistics of the rows, and initializes the accumulators. A residual is loaded into
  /// them, so that no load delays the epilogue, except in fp8, whose sums are too imprecise for it.
  /// `epilogue` is `params.epilogue`, as a constant if the kernel is specialized for it.
  __device__ __forceinline__ GemmTile(const GemmParams& params, Epilogue epilogue, int row_count,
                                      int first_row, int first_column)
      : params_(params),
        epilogue_(epilogue),
        row_count_(row_count),
        first_row_(first_row + get_lane() / 4),
        first_column_(first_column + get_lane() % 4 * 8) {
    if constexpr (kIsFp8) {
      // The first wgmma overwrites the accumulators.
      if (epilogue_ == Epilogue::kResidual) prefetch_residual();
    } else {
      for_each_vector([](int, int, Vector& vector) {
        for (float& value : vector) value = 0;
      });
      if (epilogue_ == Epilogue::kResidual) {
        add_residual();
        return;
      }
    }
    load_statistics();
    if (epilogue_ == Epilogue::kResidual) return;
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      row_scales_[row] *= params.input_scale;
      if (epilogue == Epilogue::kLinear && params.heads.inverse_frequencies != nullptr)
        positions_[row] = params.heads.tokens[get_clamped_row(row)].position_and_table;
    }
  }

  /// Returns the index of this lane's row `row`, relative to its first.
  __device__ static constexpr int get_row_offset(int row) { return row / 2 * 64 + row % 2 * 8; }

  __device__ __forceinline__ void scale_chunk(int chunk, const float (&factors)[kRowCount]) {
#pragma unroll
    for (int i = 0; i < kChunkSize; ++i)
      accumulators[chunk][i] *= factors[chunk * kBlockCount / kChunkCount * 2 + i / 2 % 2];
  }

  /// Applies the scales of both fp8 operands. It must precede `store_output`.
  __device__ __forceinline__ void dequantize(const float (&input_scales)[kRowCount]) {
    const bool is_residual = epilogue_ == Epilogue::kResidual;
    apply_column_constants(params_.weight_scales, first_column_,
                           [&](int row, float& value, float scale) {
                             value *= scale;
                             if (is_residual) value *= input_scales[row];
                           });
    if (is_residual) return add_residual();
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) row_scales_[row] *= input_scales[row];
  }

  __device__ __forceinline__ void store_output() {
    if (epilogue_ == Epilogue::kResidual) return store_residual();
    apply_column_constants(params_.bias, first_column_, [&](int row, float& value, float bias) {
      value = fmaf(value, row_scales_[row], bias);
    });
    if (epilogue_ == Epilogue::kGated) return store_gated();
    if (epilogue_ == Epilogue::kActivation) {
      const ActivationFunction<T> activate(params_.activation);
      const auto transform = [&](int, int, Vector& vector) {
        for (float& value : vector) value = activate(value) * (kIsFp8 ? 1 : params_.output_scale);
      };
      if constexpr (!kIsFp8) return store_transformed(transform);
      return store_quantized_rows(params_.output_scale, transform);
    }
    normalize_heads();
    const HeadTransform& heads = params_.heads;
    if (params_.output_scale != 1)
      for_each_vector([&](int, int, Vector& vector) {
        for (float& value : vector) value *= params_.output_scale;
      });
    if (heads.inverse_frequencies == nullptr || first_column_ >= heads.layout.value_offset)
      return store_transformed([](int, int, Vector&) {});
    store_transformed([&](int row, int index, Vector& vector) {
      Rotations(heads, positions_[row], get_column(index)).apply(vector);
    });
  }

 private:
  __device__ __forceinline__ float& get_accumulator(int row, int index, int i) {
    const int offset = 16 * (row / 2 * kVectorCount + index) + i / 2 * 4 + row % 2 * 2 + i % 2;
    return accumulators[offset / kChunkSize][offset % kChunkSize];
  }
  template <class Visit>
  __device__ __forceinline__ void visit_vector(int row, int index, const Visit& visit) {
    Vector vector;
#pragma unroll
    for (int i = 0; i < 8; ++i) vector[i] = get_accumulator(row, index, i);
    visit(row, index, vector);
#pragma unroll
    for (int i = 0; i < 8; ++i) get_accumulator(row, index, i) = vector[i];
  }
  /// Calls `visit(row, index, vector)`, which may modify the vector.
  template <class Visit>
  __device__ __forceinline__ void for_each_vector(const Visit& visit) {
#pragma unroll
    for (int i = 0; i < kRowCount * kVectorCount; ++i)
      visit_vector(i / kVectorCount, i % kVectorCount, visit);
  }
  /// Calls `visit(row, value, constant)` on each accumulator. `column` is this lane's first index
  /// in `constants`, which are zero if null.
  template <class Visit>
  __device__ __forceinline__ void apply_column_constants(const float* constants, int column,
                                                         const Visit& visit) {
#pragma unroll
    for (int index = 0; index < kVectorCount; ++index) {
      Vector vector = {};
      if (constants != nullptr) load_constant_vector(constants + column + 32 * index, vector);
#pragma unroll
      for (int i = 0; i < 8 * kRowCount; ++i)
        visit(i / 8, get_accumulator(i / 8, index, i % 8), vector[i % 8]);
    }
  }

  __device__ int get_row(int row) const { return first_row_ + get_row_offset(row); }
  __device__ int get_clamped_row(int row) const { return min(get_row(row), row_count_ - 1); }
  __device__ int get_column(int index) const { return first_column_ + 32 * index; }
  __device__ T* get_output(int matrix_row, int column) const {
    return static_cast<T*>(params_.output.values) + int64_t{matrix_row} * params_.output.stride +
           column;
  }
  template <int kCount>
  __device__ __forceinline__ void store_values(int row, int column,
                                               const float (&values)[kCount]) const {
    if (get_row(row) < row_count_) store_vector(values, get_output(get_row(row), column));
  }

  template <class Transform>
  __device__ __forceinline__ void store_transformed(const Transform& transform) {
    for_each_vector([&](int row, int index, Vector& vector) {
      transform(row, index, vector);
      store_values(row, get_column(index), vector);
    });
  }

  template <class Transform>
  __device__ __forceinline__ void store_quantized_rows(float scale, const Transform& transform) {
#pragma unroll
    for (int row = 0; kIsFp8 && row < kRowCount; ++row) {
      Vector vectors[kVectorCount];
#pragma unroll
      for (int index = 0; index < kVectorCount; ++index) {
#pragma unroll
        for (int i = 0; i < 8; ++i) vectors[index][i] = get_accumulator(row, index, i);
        transform(row, index, vectors[index]);
      }
      store_quantized(vectors, scale, params_.quantized_output, row_count_, get_row(row),
                      first_column_);
    }
  }

  /// The lanes of a quad divide the partial sums between them.
  __device__ __forceinline__ void load_statistics() {
    const RowStatistics& norm = params_.norm;
    float2 sums[kRowCount] = {};
#pragma unroll kVectorCount == 1 ? 8 : 1
    for (int partial = get_lane() % 4; partial < norm.partial_count; partial += 4) {
#pragma unroll
      for (int row = 0; row < kRowCount; ++row) {
        const float2 addend = norm.sums[partial * row_count_ + get_clamped_row(row)];
        sums[row].x += addend.x;
        sums[row].y += addend.y;
      }
    }
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      const float mean = quad_reduce_sum(sums[row].x) * norm.inverse_size;
      row_means_[row] = norm.is_centered ? mean : 0;
      const float variance =
          fmaf(-row_means_[row], row_means_[row], quad_reduce_sum(sums[row].y) * norm.inverse_size);
      // Cancellation can make the variance of a constant row negative.
      row_scales_[row] = norm.sums != nullptr ? rsqrtf(fabsf(variance) + norm.epsilon) : 1;
    }
  }

  __device__ __forceinline__ void prefetch_residual() const {
#pragma unroll
    for (int row = 0; row < kRowCount; ++row)
      prefetch_bytes(get_output(get_clamped_row(row), first_column_ / 32 * 32),
                     32 * kVectorCount * sizeof(T), get_lane() % 4, 4);
  }

  __device__ __forceinline__ void add_residual() {
    using Residual = cuda::AlignedVector<T, 8>;
    Residual residuals[kVectorCount][kRowCount];
#pragma unroll
    for (int i = 0; i < kRowCount * kVectorCount; ++i) {
      const int row = i / kVectorCount;
      residuals[i % kVectorCount][row] = *reinterpret_cast<const Residual*>(
          get_output(get_clamped_row(row), get_column(i % kVectorCount)));
    }
    if constexpr (!kIsFp8) load_statistics();
    for (float& scale : row_scales_) scale *= params_.residual_scale / params_.input_scale;
#pragma unroll
    for (int index = 0; index < kVectorCount; ++index) {
      Vector weight = {1, 1, 1, 1, 1, 1, 1, 1};
      if (params_.norm.sums != nullptr)
        load_constant_vector(params_.residual_weight + get_column(index), weight);
#pragma unroll
      for (int row = 0; row < kRowCount; ++row) {
        const float offset = -row_means_[row] * row_scales_[row];
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const auto residual = static_cast<float>(residuals[index][row].values[i]);
          float& value = get_accumulator(row, index, i);
          value = fmaf(fmaf(residual, row_scales_[row], offset), weight[i], value);
        }
      }
    }
  }

  __device__ __forceinline__ void store_residual() {
    float2 sums[kRowCount] = {};
    apply_column_constants(params_.bias, first_column_, [&](int row, float& value, float bias) {
      value = fmaf(value, params_.input_scale, bias) * params_.output_scale;
      sums[row].x += value;
      sums[row].y += value * value;
    });
    for_each_vector(
        [&](int row, int index, Vector& vector) { store_values(row, get_column(index), vector); });
    store_quantized_rows(1, [](int, int, Vector&) {});
    if (params_.output_sums == nullptr) return;
    const int partial = first_column_ / (32 * kVectorCount);
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      const float2 sum = {quad_reduce_sum(sums[row].x), quad_reduce_sum(sums[row].y)};
      if (get_lane() % 4 == 0 && get_row(row) < row_count_)
        params_.output_sums[partial * row_count_ + get_row(row)] = sum;
    }
  }

  __device__ __forceinline__ void store_gated() {
    constexpr int kVectorsPerStore = kVectorCount == 1 ? 1 : 2;
    const ActivationFunction<T> activate(params_.activation);
    const int first_feature =
        first_column_ / 64 * 32 + first_column_ % 32 + first_column_ / 32 % 2 * 4;
#pragma unroll
    for (int row = 0; row < kRowCount; ++row) {
      float features[kVectorCount / kVectorsPerStore][4 * kVectorsPerStore];
#pragma unroll
      for (int index = 0; index < kVectorCount; index += kVectorsPerStore) {
        auto& values = features[index / kVectorsPerStore];
#pragma unroll
        for (int i = 0; i < 4 * kVectorsPerStore; ++i)
          values[i] = activate(get_accumulator(row, index + i / 4, i % 4)) *
                      get_accumulator(row, index + i / 4, 4 + i % 4) *
                      (kIsFp8 ? 1 : params_.output_scale);
        if constexpr (!kIsFp8) store_values(row, first_feature + 16 * index, values);
      }
      if constexpr (kIsFp8)
        store_quantized(features, params_.output_scale, params_.quantized_output, row_count_,
                        get_row(row), first_feature);
    }
  }

  __device__ __forceinline__ void normalize_heads() {
    const HeadTransform& heads = params_.heads;
    const float* norm_weight = get_head_norm_weight(heads, first_column_);
    if (32 * kVectorCount == kColumnMultiple && norm_weight != nullptr) {
      for (float& scale : row_scales_) scale = 0;
      for_each_vector([&](int row, int, Vector& vector) {
        for (const float value : vector) row_scales_[row] += value * value;
      });
      for (float& scale : row_scales_)
        scale = compute_head_norm_scale(heads, quad_reduce_sum(scale));
      apply_column_constants(
          norm_weight, first_column_ % kColumnMultiple,
          [&](int row, float& value, float weight) { value *= row_scales_[row] * weight; });
    }
  }

  const GemmParams& params_;
  Epilogue epilogue_;
  int row_count_;
  int first_row_;
  int first_column_;
  float row_means_[kRowCount];
  float row_scales_[kRowCount];
  uint32_t positions_[kRowCount];
};

}  // namespace gnomon::encoder::gpu
