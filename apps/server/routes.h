#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/health_monitor.h"
#include "server/http_message.h"
#include "server/settings.h"
#include "service/models.h"
#include "service/scheduler.h"

namespace gnomon::server {

/// Dispatches requests by the route table, and converts exceptions to error responses.
class Router final : public RequestHandler {
 public:
  /// The references must outlive this object. `format_metrics` returns the body of GET /metrics.
  Router(const service::Models& models, service::Scheduler& scheduler, const Settings& settings,
         std::function<std::string()> format_metrics)
      : models_(models),
        scheduler_(scheduler),
        settings_(settings),
        format_metrics_(std::move(format_metrics)),
        health_monitor_(models.collection ? std::make_unique<HealthMonitor>(*models.collection)
                                          : nullptr) {}

  RouteInfo find_route(std::string_view method, std::string_view path) const override;
  HttpResponse handle(const HttpRequest& request) override;
  HttpResponse format_error(std::string_view method, std::string_view path, int status,
                            std::string_view message) const override;

 private:
  struct Route;

  static const Route* match_route(std::string_view method, std::string_view path);
  HttpResponse handle_unknown_route(const HttpRequest& request) const;
  HttpResponse call_api_handler(const Route& route, const HttpRequest& request) const;

  HttpResponse get_health() const;
  HttpResponse get_metrics() const;
  HttpResponse get_openapi_description() const;
  HttpResponse get_search_page() const;

  static const std::vector<Route> kRoutes;

  const service::Models& models_;
  service::Scheduler& scheduler_;
  const Settings& settings_;
  std::function<std::string()> format_metrics_;
  /// Null without a collection.
  std::unique_ptr<HealthMonitor> health_monitor_;
};

}  // namespace gnomon::server
