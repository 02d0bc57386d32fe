#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "core/cancellation.h"

namespace gnomon::collection {

/// A cached value that is loaded from the database on first use, with the generation of the
/// transaction that loaded it. It serves transactions of that generation and later ones, which
/// apply the changes since. An earlier transaction loads a private copy.
template <class T>
class Versioned {
 public:
  struct Entry {
    int64_t generation;
    T value;
  };
  using Pointer = std::shared_ptr<const Entry>;

  /// Concurrent callers block until a single `load` completes.
  template <class Load>
  Pointer get(int64_t generation, const std::stop_token& stop, const Load& load) {
    std::unique_lock lock(mutex_, std::try_to_lock);
    while (!lock.owns_lock() && !lock.try_lock_for(std::chrono::milliseconds(10)))
      check_cancellation(stop);
    if (!entry_) entry_ = std::make_shared<const Entry>(generation, load());
    if (entry_->generation <= generation) return entry_;
    lock.unlock();
    return std::make_shared<const Entry>(generation, load());
  }

  /// Discards the value if it is still `entry`.
  void invalidate(const Pointer& entry) {
    const std::scoped_lock lock(mutex_);
    if (entry_ == entry) entry_.reset();
  }
  void clear() {
    const std::scoped_lock lock(mutex_);
    entry_.reset();
  }

 private:
  std::timed_mutex mutex_;
  Pointer entry_;
};

/// A map of lazily created objects that is cleared when it grows beyond `kMaxSize`, since its keys
/// come from queries.
template <class T>
class BoundedMap {
 public:
  std::shared_ptr<T> get(const std::string& key) {
    constexpr size_t kMaxSize = 256;
    const std::scoped_lock lock(mutex_);
    if (values_.size() >= kMaxSize && !values_.contains(key)) values_.clear();
    std::shared_ptr<T>& value = values_[key];
    if (!value) value = std::make_shared<T>();
    return value;
  }

  /// Returns whether `key` is new.
  bool insert(const std::string& key) {
    {
      const std::scoped_lock lock(mutex_);
      if (values_.contains(key)) return false;
    }
    get(key);
    return true;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<T>> values_;
};

}  // namespace gnomon::collection
