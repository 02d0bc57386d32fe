#include "server/access.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>
#include <cstdlib>

#include "server/http_error.h"
#include "support/errors.h"

namespace gnomon::server {
namespace {

bool is_loopback(const std::string& host) {
  in_addr address{};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

bool is_ip_address(const std::string& host) {
  in6_addr address{};
  return inet_pton(AF_INET, host.c_str(), &address) == 1 ||
         inet_pton(AF_INET6, host.c_str(), &address) == 1;
}

/// The run time does not depend on the position of the first mismatch.
bool equals_constant_time(std::string_view actual, std::string_view expected) {
  size_t difference = actual.size() ^ expected.size();
  for (size_t i = 0; i < actual.size(); ++i)
    difference |= static_cast<unsigned char>(actual[i] ^ expected[i % expected.size()]);
  return difference == 0;
}

std::string strip_port(const std::string& host) {
  return host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                               : host.substr(0, host.find(':'));
}

void check_api_key(const Settings& settings, const std::string& authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) != 0 ||
      !equals_constant_time(authorization.substr(kScheme.size()), settings.api_key))
    throw HttpError{401, "the API key is missing or invalid; send it as Authorization: Bearer KEY"};
}

void check_host(const Settings& settings, const std::string& host_header) {
  const std::string host = strip_port(host_header);
  const auto matches_host = [&](const std::string& name) {
    return strcasecmp(name.c_str(), host.c_str()) == 0;
  };
  const bool has_api_key = !settings.api_key.empty();
  const bool is_server_host =
      matches_host("localhost") || matches_host(settings.host) || is_loopback(host) ||
      ((has_api_key || settings.allow_unauthenticated) && is_ip_address(host));
  if (is_server_host || std::ranges::any_of(settings.allowed_hosts, matches_host)) return;
  throw HttpError{403, fmt::format("Host {:?} is not allowed; add it with --allow-host{}",
                                   host_header, has_api_key ? "" : ", or set an API key")};
}

}  // namespace

void validate_settings(const Settings& settings) {
  if (const char* variable = std::getenv("GNOMON_API_KEY");
      variable != nullptr && settings.api_key.empty() && !settings.allow_unauthenticated) {
    throw_error<InvalidArgument>(
        "GNOMON_API_KEY is empty; set a key, or pass --no-api-key to disable authentication");
  }
  if (settings.api_key.find_first_of("\r\n") != std::string::npos)
    throw_error<InvalidArgument>("the API key contains a line break, which no client can send");
  for (const std::string& name : settings.allowed_hosts) {
    if (!is_ip_address(name) && name.find_first_of(":/") != name.npos)
      throw_error<InvalidArgument>("--allow-host is {}; expected a name without a scheme or port",
                                   name);
  }
  if (!is_loopback(settings.host) && settings.api_key.empty() && !settings.allow_unauthenticated) {
    throw_error<InvalidArgument>(
        "--host {} is not a loopback address; set GNOMON_API_KEY, or pass --no-api-key to disable "
        "authentication",
        settings.host);
  }
}

void check_access(const Settings& settings, const AccessHeaders& headers) {
  if (!settings.api_key.empty()) {
    check_api_key(settings, headers.authorization);
    if (!settings.allowed_hosts.empty()) check_host(settings, headers.host);
    return;
  }
  // DNS rebinding lets a web page reach this server, but the page cannot forge the Host and Origin
  // headers.
  check_host(settings, headers.host);
  // Behind a reverse proxy with TLS, the search page has an https origin.
  if (headers.origin && headers.origin != "http://" + headers.host &&
      headers.origin != "https://" + headers.host) {
    throw HttpError{
        403,
        fmt::format("Origin {:?} does not match Host {:?}; cross-origin requests are not allowed",
                    *headers.origin, headers.host)};
  }
}

}  // namespace gnomon::server
