#pragma once

/// Vectorized loads and stores that convert between an element type and f32.
namespace gnomon::cuda {

/// Aligned so that loads and stores are vectorized, up to 16 bytes each.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) AlignedVector {
  T values[kCount];
};

template <class T, int kCount>
__device__ __forceinline__ void load_vector(const T* source, float (&destination)[kCount]) {
  const auto vector = *reinterpret_cast<const AlignedVector<T, kCount>*>(source);
  for (int i = 0; i < kCount; ++i) destination[i] = static_cast<float>(vector.values[i]);
}

/// For memory that the kernel does not write. The compiler can move such loads across stores.
template <int kCount>
__device__ __forceinline__ void load_constant_vector(const float* source,
                                                     float (&destination)[kCount]) {
  for (int i = 0; i < kCount; i += 4) {
    const float4 vector = __ldg(reinterpret_cast<const float4*>(source + i));
    destination[i] = vector.x;
    destination[i + 1] = vector.y;
    destination[i + 2] = vector.z;
    destination[i + 3] = vector.w;
  }
}

template <class T, int kCount>
__device__ __forceinline__ void store_vector(const float (&source)[kCount], T* destination) {
  AlignedVector<T, kCount> vector;
  for (int i = 0; i < kCount; ++i) vector.values[i] = static_cast<T>(source[i]);
  *reinterpret_cast<AlignedVector<T, kCount>*>(destination) = vector;
}

}  // namespace gnomon::cuda
