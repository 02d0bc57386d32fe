#pragma once

#include "core/cuda/kernel.cuh"

/// PTX wrappers for Hopper's mbarriers, TMA loads and thread block clusters.
namespace gnomon::cuda::hopper {

/// An mbarrier in shared memory. Its phase flips when all expected arrivals have occurred and all
/// expected transaction bytes have been copied.
class Mbarrier {
 public:
  __device__ void init(int arrival_count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()), "r"(arrival_count)
                 : "memory");
  }
  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address()) : "memory");
  }
  /// Arrives at the mbarrier with the same address in block `block_rank` of the cluster.
  __device__ void arrive_remote(uint32_t block_rank) {
    asm volatile(
        "{\n.reg .b32 remote;\nmapa.shared::cluster.u32 remote, %0, %1;\n"
        "mbarrier.arrive.shared::cluster.b64 _, [remote];\n}" ::"r"(address()),
        "r"(block_rank)
        : "memory");
  }
  /// Arrives, and adds `byte_count` to the transaction bytes that the current phase expects.
  __device__ void arrive_and_expect_bytes(uint32_t byte_count) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address()),
                 "r"(byte_count)
                 : "memory");
  }
  /// Blocks until the phase with parity `phase` has completed.
  __device__ void wait(uint32_t phase) {
    asm volatile(
        "{\n.reg .pred done;\nRETRY: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra RETRY;\n}" ::"r"(address()),
        "r"(phase)
        : "memory");
  }

  /// Arrives and starts a TMA copy from global to shared memory. The phase waits for the copy.
  __device__ void arrive_and_load(void* destination, const void* source, uint32_t byte_count) {
    arrive_and_expect_bytes(byte_count);
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
            "r"(to_shared_address(destination)),
        "l"(source), "r"(byte_count), "r"(address())
        : "memory");
  }
  /// Starts a TMA copy to `destination` in both blocks of a 2-block cluster. The mbarrier of each
  /// block counts the bytes.
  __device__ void load_multicast(void* destination, const void* source, uint32_t byte_count) {
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
        "[%0], [%1], %2, [%3], %4;" ::"r"(to_shared_address(destination)),
        "l"(source), "r"(byte_count), "r"(address()), "h"(uint16_t{0b11})
        : "memory");
  }
  /// Starts a TMA copy of the box at (x, y, z) of `tensor_map`, and counts its bytes.
  __device__ void load_tensor_box(void* destination, const void* tensor_map, int x, int y, int z) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, "
        "{%2, %3, %4}], [%5];" ::"r"(to_shared_address(destination)),
        "l"(tensor_map), "r"(x), "r"(y), "r"(z), "r"(address())
        : "memory");
  }
  /// As `load_tensor_box`, to both blocks of a 2-block cluster.
  __device__ void multicast_tensor_box(void* destination, const void* tensor_map, int x, int y,
                                       int z) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::"
        "cluster [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to_shared_address(destination)),
        "l"(tensor_map), "r"(x), "r"(y), "r"(z), "r"(address()), "h"(uint16_t{0b11})
        : "memory");
  }

 private:
  __device__ uint32_t address() const { return to_shared_address(&state_); }

  uint64_t state_;
};

/// The current stage of a circular pipeline, and the phase parity of that stage's mbarriers.
struct PipelineState {
  int stage_count;
  int stage = 0;
  uint32_t phase = 0;

  __device__ void advance() {
    if (++stage < stage_count) return;
    stage = 0;
    phase ^= 1;
  }
  __device__ void advance(int count) {
    phase ^= (stage + count) / stage_count % 2;
    stage = (stage + count) % stage_count;
  }
};

/// Orders this thread's shared memory accesses before later TMA and wgmma operations.
__device__ inline void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Returns true in one lane of the warp. Unlike a test of the lane index, it lets the compiler use
/// uniform registers in the code that it guards.
__device__ inline bool elect_one() {
  uint32_t is_elected;
  asm volatile(
      "{\n.reg .pred elected;\nelect.sync _|elected, 0xffffffff;\nselp.b32 %0, 1, 0, elected;\n}"
      : "=r"(is_elected));
  return is_elected != 0;
}

/// A cluster-wide barrier, which also makes earlier `Mbarrier::init` calls visible to the cluster.
__device__ inline void sync_cluster() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\nbarrier.cluster.arrive;\nbarrier.cluster.wait;" ::
          : "memory");
}

__device__ inline void prefetch_tensor_map(const void* tensor_map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(tensor_map) : "memory");
}

/// Changes the register limit of each thread of the warpgroup.
template <int kRegisterCount>
__device__ void lower_register_limit() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisterCount));
}
template <int kRegisterCount>
__device__ void raise_register_limit() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisterCount));
}

/// Maps the row-major byte offset of a 16-byte vector to its offset in the `kRowBytes` swizzle.
template <int kRowBytes>
__device__ constexpr uint32_t swizzle_offset(uint32_t offset) {
  return offset ^ (offset >> 3 & (kRowBytes - 16));
}

}  // namespace gnomon::cuda::hopper
