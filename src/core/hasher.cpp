#include "core/hasher.h"

#include <new>

// The shared xxHash library is built for SSE2 only. These macros also compile its AVX2 kernels.
#define XXH_INLINE_ALL
#ifdef __x86_64__
#include <immintrin.h>
#define XXH_X86DISPATCH
#define XXH_DISPATCH_AVX2 1
#define XXH_TARGET_AVX2 __attribute__((target("avx2")))
#endif
#include <xxhash.h>

namespace gnomon {
namespace {

#ifdef __x86_64__
XXH_TARGET_AVX2 void update_with_avx2(XXH3_state_t* state, std::string_view bytes) {
  XXH3_update(state, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size(),
              XXH3_accumulate_avx2, XXH3_scrambleAcc_avx2);
}
#endif

}  // namespace

Hasher::Hasher(uint64_t seed) {
  static_assert(sizeof state_ >= sizeof(XXH3_state_t));
  XXH3_64bits_reset_withSeed(new (state_) XXH3_state_t{}, seed);
}

Hasher& Hasher::update(std::string_view bytes) {
  auto* state = std::launder(reinterpret_cast<XXH3_state_t*>(state_));
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) {
    update_with_avx2(state, bytes);
    return *this;
  }
#endif
  XXH3_64bits_update(state, bytes.data(), bytes.size());
  return *this;
}

uint64_t Hasher::get_digest() const {
  return XXH3_64bits_digest(std::launder(reinterpret_cast<const XXH3_state_t*>(state_)));
}

}  // namespace gnomon
