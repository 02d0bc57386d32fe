#pragma once

#include <functional>

namespace gnomon {

/// While this object lives, `on_child` runs in the child process of every fork, before the child
/// has other threads. It must not create or destroy a ForkHandler.
class ForkHandler {
 public:
  explicit ForkHandler(std::function<void()> on_child);
  ForkHandler(const ForkHandler&) = delete;
  ~ForkHandler();

 private:
  struct Registry;
  std::function<void()> on_child_;
};

}  // namespace gnomon
