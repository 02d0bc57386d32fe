#pragma once

#include "service/fair_semaphore.h"

namespace gnomon::server {

/// Bounds the memory that requests reserve. Reservations of different magnitude have separate
/// pools, so that a small one never waits for a large one. Thread-safe.
class MemoryBudget {
 public:
  using Reservation = service::FairSemaphore::Permit;

  explicit MemoryBudget(size_t large_pool_bytes) : large_pool_(large_pool_bytes) {}

  /// Blocks until `byte_count` bytes are free. A reservation above the size of the large pool
  /// waits for the whole pool. Throws Cancelled on a stop request.
  Reservation reserve(size_t byte_count, const std::stop_token& stop) {
    if (byte_count <= kMaxUnreservedBytes) return nullptr;
    return (byte_count <= kMaxSmallBytes ? small_pool_ : large_pool_).acquire(byte_count, stop);
  }
  bool has_waiters() const { return small_pool_.has_waiters() || large_pool_.has_waiters(); }

 private:
  /// --max-requests bounds the sum of these.
  static constexpr size_t kMaxUnreservedBytes = size_t{64} << 10;
  static constexpr size_t kMaxSmallBytes = size_t{2} << 20;

  service::FairSemaphore small_pool_{size_t{24} << 20};
  service::FairSemaphore large_pool_;
};

}  // namespace gnomon::server
