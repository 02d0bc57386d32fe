#pragma once

/// Marks a function that is compiled for both the host and the GPU.
#ifdef __CUDACC__
#define GNOMON_HOST_DEVICE __host__ __device__
#else
#define GNOMON_HOST_DEVICE
#endif
