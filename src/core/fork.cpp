#include "core/fork.h"

#include <pthread.h>

#include <mutex>
#include <unordered_set>

namespace gnomon {

struct ForkHandler::Registry {
  /// Never destroyed, since a handler may outlive any static object.
  static Registry& get_instance() {
    static Registry* const registry = [] {
      pthread_atfork([] { get_instance().mutex.lock(); }, [] { get_instance().mutex.unlock(); },
                     [] { get_instance().notify_child(); });
      return new Registry;
    }();
    return *registry;
  }

  void notify_child() {
    for (const ForkHandler* handler : handlers) handler->on_child_();
    mutex.unlock();
  }

  std::mutex mutex;
  std::unordered_set<const ForkHandler*> handlers;
};

ForkHandler::ForkHandler(std::function<void()> on_child) : on_child_(std::move(on_child)) {
  Registry& registry = Registry::get_instance();
  const std::scoped_lock lock(registry.mutex);
  registry.handlers.insert(this);
}

ForkHandler::~ForkHandler() {
  Registry& registry = Registry::get_instance();
  const std::scoped_lock lock(registry.mutex);
  registry.handlers.erase(this);
}

}  // namespace gnomon
