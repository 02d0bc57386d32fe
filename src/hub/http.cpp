#include "hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <exception>
#include <ranges>
#include <thread>

#include "core/cancellation.h"
#include "core/errors.h"
#include "gnomon/version.h"

namespace gnomon {
namespace {

constexpr int kMaxAttemptCount = 4;
constexpr long kMaxRedirectCount = 10;
constexpr std::chrono::milliseconds kInitialBackoff{200};
constexpr std::chrono::seconds kMaxRetryAfter{60};

bool is_transient_failure(CURLcode result, long status) {
  constexpr std::array kTransientErrors = {
      CURLE_OPERATION_TIMEDOUT, CURLE_PARTIAL_FILE, CURLE_RECV_ERROR,  CURLE_SEND_ERROR,
      CURLE_GOT_NOTHING,        CURLE_HTTP2,        CURLE_HTTP2_STREAM};
  return result == CURLE_OK ? status == 429 || status >= 500
                            : std::ranges::count(kTransientErrors, result) > 0;
}

}  // namespace

struct HubConnection::State {
  std::string endpoint;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl{curl_easy_init(), curl_easy_cleanup};
  const BodyCallback* body_callback = nullptr;
  size_t received_size = 0;
  std::exception_ptr callback_error;

  template <class Value>
  void set_option(CURLoption option, Value value) {
    const CURLcode result = curl_easy_setopt(curl.get(), option, value);
    if (result != CURLE_OK) {
      const curl_easyoption* description = curl_easy_option_by_id(option);
      throw_error<NetworkError>("cannot set libcurl option {}: {}",
                                description != nullptr ? description->name : "(unknown)",
                                curl_easy_strerror(result));
    }
  }

  long get_status() const {
    long code = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  std::string get_header(const char* name) const {
    curl_header* header = nullptr;
    const CURLHcode result = curl_easy_header(curl.get(), name, 0, CURLH_HEADER, -1, &header);
    return result == CURLHE_OK ? header->value : "";
  }

  /// The hub specifies the delay in the RateLimit header, and a proxy in Retry-After.
  std::chrono::seconds get_retry_after() const {
    const std::string rate_limit = get_header("RateLimit");
    const size_t reset_offset = rate_limit.find(";t=");
    curl_off_t retry_after = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RETRY_AFTER, &retry_after);
    if (get_status() == 429 && reset_offset != rate_limit.npos)
      std::from_chars(rate_limit.data() + reset_offset + 3, rate_limit.data() + rate_limit.size(),
                      retry_after);
    return std::chrono::seconds(std::max<curl_off_t>(retry_after, 0));
  }

  static size_t write_body(char* data, size_t /*element_size*/, size_t size, void* user_data) {
    auto& state = *static_cast<State*>(user_data);
    try {
      if (state.get_status() == 200) (*state.body_callback)(state.received_size, {data, size});
      state.received_size += size;
      return size;
    } catch (...) {
      state.callback_error = std::current_exception();
      return CURL_WRITEFUNC_ERROR;
    }
  }

  /// The progress callback. libcurl calls it at least once a second, even if no data arrives.
  static int poll_interruption(void* user_data, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    try {
      check_cancellation();
      return 0;
    } catch (...) {
      static_cast<State*>(user_data)->callback_error = std::current_exception();
      return 1;
    }
  }

  long send_request(const std::string& path, const BodyCallback* on_body) {
    body_callback = on_body;
    set_option(CURLOPT_URL, (endpoint + path).c_str());
    set_option(on_body != nullptr ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
    set_option(CURLOPT_FOLLOWLOCATION, on_body != nullptr ? 1L : 0L);
    for (int attempt = 0;; ++attempt) {
      received_size = 0;
      const CURLcode result = curl_easy_perform(curl.get());
      if (callback_error) std::rethrow_exception(std::exchange(callback_error, nullptr));
      const bool is_transient = is_transient_failure(result, get_status());
      if (result == CURLE_OK && !is_transient) return get_status();
      const std::chrono::seconds retry_after = get_retry_after();
      if (!is_transient || attempt + 1 == kMaxAttemptCount || retry_after > kMaxRetryAfter) {
        throw_error<NetworkError>(
            "cannot fetch {}{}: {}{}", endpoint, path,
            result == CURLE_OK ? fmt::format("HTTP {}", get_status())
                               : std::string(curl_easy_strerror(result)),
            retry_after.count() > 0 ? fmt::format("; try again in {} s", retry_after.count()) : "");
      }
      const auto delay = kInitialBackoff * (1 << attempt) + retry_after;
      for (auto remaining = delay; remaining.count() > 0; remaining -= kInitialBackoff) {
        std::this_thread::sleep_for(kInitialBackoff);
        check_cancellation();
      }
    }
  }
};

HubConnection::HubConnection(const HubSettings& settings) : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.endpoint = settings.endpoint;
  state.set_option(CURLOPT_USERAGENT, fmt::format("gnomon/{}", kVersion).c_str());
  state.set_option(CURLOPT_PROTOCOLS_STR, "http,https");
  state.set_option(CURLOPT_MAXREDIRS, kMaxRedirectCount);
  state.set_option(CURLOPT_NOSIGNAL, 1L);
  state.set_option(CURLOPT_CONNECTTIMEOUT, 10L);
  state.set_option(CURLOPT_LOW_SPEED_LIMIT, 1L);
  state.set_option(CURLOPT_LOW_SPEED_TIME, settings.download_timeout_seconds);
  state.set_option(CURLOPT_WRITEFUNCTION, &State::write_body);
  state.set_option(CURLOPT_WRITEDATA, &state);
  state.set_option(CURLOPT_XFERINFOFUNCTION, &State::poll_interruption);
  state.set_option(CURLOPT_XFERINFODATA, &state);
  state.set_option(CURLOPT_NOPROGRESS, 0L);
  if (!settings.ca_bundle_path.empty())
    state.set_option(CURLOPT_CAINFO, settings.ca_bundle_path.c_str());
  if (!settings.token.empty()) {
    // libcurl drops credentials on a redirect to another host, port or scheme.
    state.set_option(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    state.set_option(CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
  }
}

HubConnection::~HubConnection() = default;

long HubConnection::send_head(const std::string& path) {
  std::string current_path = path;
  for (long redirect_count = 0; redirect_count <= kMaxRedirectCount; ++redirect_count) {
    const long status = state_->send_request(current_path, nullptr);
    if (status / 100 != 3 || !get_header("X-Linked-Size").empty()) return status;
    const char* target = nullptr;
    curl_easy_getinfo(state_->curl.get(), CURLINFO_REDIRECT_URL, &target);
    if (target == nullptr || !std::string_view(target).starts_with(state_->endpoint + '/')) {
      return status;
    }
    current_path = target + state_->endpoint.size();
  }
  throw_error<NetworkError>("cannot fetch {}{}: more than {} redirects", state_->endpoint, path,
                            kMaxRedirectCount);
}

long HubConnection::send_get(const std::string& path, BodyCallback on_body) {
  return state_->send_request(path, &on_body);
}

std::string HubConnection::get_header(const char* name) const { return state_->get_header(name); }

std::string HubConnection::escape_path(std::string_view path) {
  std::string escaped;
  for (const auto segment : std::views::split(path, '/')) {
    escaped.append("/").append(escape_segment({segment.begin(), segment.end()}));
  }
  return escaped;
}

std::string HubConnection::escape_segment(const std::string& segment) {
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, segment.c_str(), 0), curl_free);
  return encoded.get();
}

}  // namespace gnomon
