#pragma once

#include <filesystem>
#include <string>

namespace gnomon {

/// huggingface_hub's environment settings, with the same precedence and defaults.
struct HubSettings {
  std::filesystem::path cache_directory;
  /// A second cache that is searched for models. Empty if there is none.
  std::filesystem::path sentence_transformers_cache_directory;
  std::string endpoint;
  std::string token;
  bool is_offline = false;
  std::string ca_bundle_path;
  /// A transfer is aborted after this long without data.
  long download_timeout_seconds = 10;

  static HubSettings from_environment();
};

}  // namespace gnomon
