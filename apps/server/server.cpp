#include "server/server.h"

#include <fmt/format.h>
#include <malloc.h>

#include "server/access.h"
#include "server/http/event_loop.h"
#include "server/metrics.h"
#include "server/request_executor.h"
#include "server/routes.h"
#include "service/scheduler.h"

namespace gnomon::server {
namespace {

/// By default, glibc keeps freed blocks of up to 32 MiB in each of 8 arenas per core, so the
/// resident size would far exceed the memory budgets.
void configure_allocator() {
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, 256 << 10);
  mallopt(M_TRIM_THRESHOLD, 8 << 20);
}

class Server {
 public:
  Server(const service::Models& models, const Settings& settings)
      : settings_(settings),
        scheduler_(models.embedder, models.reranker),
        router_(models, scheduler_, settings, [this] { return format_metrics(); }),
        executor_(router_, settings, metrics_) {}

  void run(const std::function<void(const std::string&)>& on_listening) {
    run_event_loop(settings_, executor_, metrics_, on_listening);
  }

 private:
  std::string format_metrics() const {
    return metrics_.format_prometheus() +
           fmt::format(
               "# TYPE gnomon_requests_in_flight gauge\ngnomon_requests_in_flight {}\n"
               "# TYPE gnomon_embedded_texts_total counter\ngnomon_embedded_texts_total {}\n"
               "# TYPE gnomon_batches_total counter\ngnomon_batches_total {}\n",
               executor_.get_in_flight_count(), scheduler_.get_embedded_text_count(),
               scheduler_.get_batch_count());
  }

  const Settings& settings_;
  Metrics metrics_;
  service::Scheduler scheduler_;
  Router router_;
  RequestExecutor executor_;
};

}  // namespace

void serve(const service::Models& models, const Settings& settings,
           const std::function<void(const std::string&)>& on_listening) {
  validate_settings(settings);
  configure_allocator();
  Server(models, settings).run(on_listening);
}

}  // namespace gnomon::server
