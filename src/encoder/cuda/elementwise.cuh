#pragma once

#include <numbers>

#include "encoder/cuda/gemm.h"
#include "encoder/cuda/types.cuh"

/// Activations and RoPE, on values in registers.
namespace gnomon::encoder::gpu {

/// Not inlined, because an epilogue applies it to every accumulator.
__device__ __noinline__ inline float compute_exact_activation(Activation activation, float x) {
  switch (activation) {
    case Activation::kGelu:
      return x * normcdff(x);
    case Activation::kGeluTanh:
      return 0.5F * x * (1 + tanhf(x * fmaf(x * x, 0.0356774081F, 0.797884561F)));
    case Activation::kSilu:
      return x / (1 + expf(-x));
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kTanh:
      return tanhf(x);
    case Activation::kSigmoid:
      return 1 / (1 + expf(-x));
    default:
      return x;
  }
}

/// In 16 bits, only the activations of transformer layers are supported. Each is computed as
/// x / 2 * (1 + tanh(a x + b x^3 + c x^5)), which fits the erf form of GELU within 3e-5. The usual
/// form, without c, is off by 5e-4, which costs MPNet 30 times as much accuracy as rounding to f16.
template <class T>
class ActivationFunction {
 public:
  __device__ explicit ActivationFunction(Activation activation)
      : activation_(activation),
        coefficients_(activation == Activation::kSilu   ? float3{0.5F, 0, 0}
                      : activation == Activation::kRelu ? float3{1e30F, 0, 0}
                      : activation == Activation::kGelu
                          ? float3{0.797502616F, 0.037010407F, -3.52286063e-4F}
                          : float3{0.797884561F, 0.0356774081F, 0}) {}

  __device__ __forceinline__ float operator()(float x) const {
    if constexpr (std::is_same_v<T, float>) {
      return compute_exact_activation(activation_, x);
    } else {
      const auto [a, b, c] = coefficients_;
      // Saturating is free, and keeps the negative c from changing the sign at large x.
      const float factor = __saturatef(fmaf(x * x, c, b));
      float tanh_value;
      asm("tanh.approx.f32 %0, %1;" : "=f"(tanh_value) : "f"(x * fmaf(x * x, factor, a)));
      return fmaf(0.5F * x, tanh_value, 0.5F * x);
    }
  }

 private:
  Activation activation_;
  float3 coefficients_;
};

/// RoPE for the four pairs of a vector. Computing the sines costs less than loading them, and needs
/// no table per sequence length.
class Rotations {
 public:
  Rotations() = default;
  /// `column` is in the queries or keys.
  __device__ __forceinline__ Rotations(const HeadTransform& heads, uint32_t position_and_table,
                                       int column) {
    constexpr float kTwoPi = 2 * std::numbers::pi;
    constexpr auto kTwoPiRemainder = static_cast<float>(2 * std::numbers::pi - double{kTwoPi});
    // Adding it rounds a value below 2^22 to an integer.
    constexpr float kRoundingOffset = 3 << 22;
    float frequencies[4];
    load_constant_vector(heads.inverse_frequencies +
                             (position_and_table >> Token::kPositionBits) * heads.frequency_stride +
                             (column & (heads.layout.head_dim - 1)) / 2,
                         frequencies);
    const auto position = static_cast<float>(get_position(position_and_table));
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // The reference rounds the angle to f32, which is significant at large positions.
      const float angle = __fmul_rn(position, frequencies[i]);
      const float turns = fmaf(angle, 1 / kTwoPi, kRoundingOffset) - kRoundingOffset;
      const float remainder = fmaf(turns, -kTwoPiRemainder, fmaf(turns, -kTwoPi, angle));
      sines_[i] = __sinf(remainder);
      cosines_[i] = __cosf(remainder);
    }
  }

  __device__ __forceinline__ void apply(Vector& vector) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float first = vector[2 * i];
      vector[2 * i] = first * cosines_[i] - vector[2 * i + 1] * sines_[i];
      vector[2 * i + 1] = vector[2 * i + 1] * cosines_[i] + first * sines_[i];
    }
  }

 private:
  float sines_[4];
  float cosines_[4];
};

/// Returns the weight of the norm that covers `column` of qkv_proj's output, or null.
__device__ inline const float* get_head_norm_weight(const HeadTransform& heads, int column) {
  return column < heads.layout.key_offset     ? heads.norm_weights[0]
         : column < heads.layout.value_offset ? heads.norm_weights[1]
                                              : heads.norm_weights[2];
}

__device__ inline float compute_head_norm_scale(const HeadTransform& heads, float square_sum) {
  return rsqrtf(square_sum * heads.inverse_size + heads.epsilon);
}

}  // namespace gnomon::encoder::gpu
