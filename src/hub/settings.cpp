#include "hub/settings.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <initializer_list>
#include <regex>

#include "core/files.h"

namespace gnomon {
namespace {

/// Returns the first non-empty environment variable in `names`, or `default_value`.
std::string get_environment_variable(std::initializer_list<const char*> names,
                                     const std::string& default_value = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return default_value;
}

bool is_true_value(const std::string& value) {
  return std::ranges::any_of(std::array{"1", "on", "yes", "true"}, [&](const char* true_value) {
    return strcasecmp(value.c_str(), true_value) == 0;
  });
}

/// Expands a leading ~, $NAME and ${NAME}. An unset variable is not expanded.
std::string expand_path_variables(std::string path) {
  if (path == "~" || path.starts_with("~/"))
    path.replace(0, 1, get_environment_variable({"HOME"}, "~"));
  if (path.find('$') == std::string::npos) return path;
  const std::regex reference(R"(\$(\w+)|\$\{(\w+)\})");
  std::string expanded;
  for (std::smatch match; std::regex_search(path, match, reference); path = match.suffix().str()) {
    expanded += match.prefix().str() +
                get_environment_variable({(match.str(1) + match.str(2)).c_str()}, match.str());
  }
  return expanded + path;
}

}  // namespace

HubSettings HubSettings::from_environment() {
  const std::string home = get_environment_variable(
      {"HF_HOME"}, get_environment_variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  HubSettings settings;
  settings.cache_directory = expand_path_variables(
      get_environment_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home + "/hub"));
  settings.sentence_transformers_cache_directory =
      expand_path_variables(get_environment_variable({"SENTENCE_TRANSFORMERS_HOME"}));
  settings.endpoint = get_environment_variable({"HF_ENDPOINT"}, "https://huggingface.co");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  settings.is_offline =
      is_true_value(get_environment_variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  settings.ca_bundle_path = get_environment_variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE"});
  // libcurl's default CA bundle path is that of its build environment.
  for (const char* bundle :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (settings.ca_bundle_path.empty() && is_file(bundle)) settings.ca_bundle_path = bundle;
  }
  const long timeout_seconds =
      std::strtol(get_environment_variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  if (timeout_seconds > 0) settings.download_timeout_seconds = std::min(timeout_seconds, 3600L);
  if (!is_true_value(get_environment_variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"}))) {
    settings.token = get_environment_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
    if (settings.token.empty()) {
      std::ifstream(
          expand_path_variables(get_environment_variable({"HF_TOKEN_PATH"}, home + "/token"))) >>
          settings.token;
    }
    // A line break would terminate the Authorization header.
    std::erase_if(settings.token, [](unsigned char c) { return c <= ' '; });
  }
  return settings;
}

}  // namespace gnomon
