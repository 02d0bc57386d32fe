#include "documents/extraction_timeout.h"

#include <condition_variable>
#include <mutex>
#include <thread>

namespace gnomon::documents {

void run_with_timeout(const std::optional<ExtractionTimeout>& timeout, const std::stop_token& stop,
                      FunctionRef<void(const std::stop_token&)> extract) {
  if (!timeout) return extract(stop);
  if (std::chrono::steady_clock::now() >= timeout->start_deadline) throw ExtractionTimedOut(false);
  std::stop_source source;
  const std::stop_callback forward_stop(stop, [&] { source.request_stop(); });
  const std::jthread timer([&](const std::stop_token& is_finished) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any().wait_for(lock, is_finished, timeout->duration,
                                           [] { return false; });
    source.request_stop();
  });
  try {
    extract(source.get_token());
  } catch (const Cancelled&) {
    if (stop.stop_requested()) throw;
    throw ExtractionTimedOut(true);
  }
}

}  // namespace gnomon::documents
