#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "core/function_ref.h"

namespace gnomon {

struct ObjectPoolLimits {
  /// A released object is destroyed if this many are idle.
  size_t max_idle_count;
  /// `acquire` blocks while this many are leased.
  size_t max_leased_count = SIZE_MAX;
};

/// A thread-safe pool of objects that are expensive to construct. It must outlive its leases.
template <class T>
class ObjectPool {
 public:
  struct Releaser {
    ObjectPool* pool;
    void operator()(T* object) const { pool->release(std::unique_ptr<T>(object)); }
  };
  using Lease = std::unique_ptr<T, Releaser>;

  explicit ObjectPool(ObjectPoolLimits limits) : limits_(limits) {
    idle_objects_.reserve(limits.max_idle_count);
  }

  /// Returns the most recently released object if `is_reusable` accepts it, and else the result of
  /// `create`. A rejected object is destroyed after its replacement has been created.
  Lease acquire(FunctionRef<std::unique_ptr<T>()> create, FunctionRef<bool(T&)> is_reusable) {
    std::unique_ptr<T> object = reserve_lease();
    try {
      if (!object || !is_reusable(*object)) object = create();
    } catch (...) {
      release(nullptr);
      throw;
    }
    return Lease(object.release(), {this});
  }
  Lease acquire(FunctionRef<std::unique_ptr<T>()> create) {
    return acquire(create, [](T& /*object*/) { return true; });
  }

 private:
  /// Returns null if no object is idle.
  std::unique_ptr<T> reserve_lease() {
    std::unique_lock lock(mutex_);
    lease_released_.wait(lock, [&] { return leased_count_ < limits_.max_leased_count; });
    ++leased_count_;
    if (idle_objects_.empty()) return nullptr;
    std::unique_ptr<T> object = std::move(idle_objects_.back());
    idle_objects_.pop_back();
    return object;
  }

  void release(std::unique_ptr<T> object) {
    const std::scoped_lock lock(mutex_);
    if (object && idle_objects_.size() < limits_.max_idle_count)
      idle_objects_.push_back(std::move(object));
    --leased_count_;
    lease_released_.notify_one();
  }

  ObjectPoolLimits limits_;
  std::mutex mutex_;
  std::condition_variable lease_released_;
  std::vector<std::unique_ptr<T>> idle_objects_;
  size_t leased_count_ = 0;
};

}  // namespace gnomon
