#pragma once

#include <atomic>
#include <memory>

#include "collection/storage.h"
#include "gnomon/error.h"

namespace gnomon {

/// Shared by the copies of a Collection. It takes no lock, so it is safe across a fork.
struct Collection::State {
  /// Keeps the storage open for one call, even if another thread closes the collection.
  class Call {
   public:
    explicit Call(const State& state) : storage_(state.acquire_storage()), guard_(*storage_) {
      storage_->update_model();
    }
    collection::Storage& storage() const { return *storage_; }

   private:
    std::shared_ptr<collection::Storage> storage_;
    collection::Storage::CallGuard guard_;
  };

  explicit State(std::shared_ptr<collection::Storage> storage)
      : owner_(std::move(storage)), storage_(owner_) {}

  void close() {
    if (!is_closed_.exchange(true)) owner_.reset();
  }

 private:
  std::shared_ptr<collection::Storage> acquire_storage() const {
    auto storage = storage_.lock();
    if (!storage || is_closed_) throw InvalidArgument("the collection is closed");
    return storage;
  }

  std::shared_ptr<collection::Storage> owner_;
  std::weak_ptr<collection::Storage> storage_;
  std::atomic<bool> is_closed_ = false;
};

}  // namespace gnomon
