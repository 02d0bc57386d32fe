#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "gnomon/progress.h"
#include "hub/cached_commit.h"
#include "hub/http.h"
#include "hub/settings.h"

namespace gnomon {

/// One hub repository, in the cache shared with huggingface_hub. All files come from one commit. A
/// cached commit that contains the complete model is preferred, so that it needs no network.
class Repository {
 public:
  /// `revision` is a branch, tag or commit; empty means "main".
  Repository(std::string name, const std::string& revision, DownloadProgress progress);

  static bool is_valid_name(std::string_view name);

  /// Empty until `revision` has been resolved, at the latest by the first file that is found.
  std::string get_commit() const { return commit_ ? commit_->get_commit() : ""; }
  /// Returns the path of `file`, downloading it if necessary, or nullopt if the repository has no
  /// such file.
  std::optional<std::filesystem::path> fetch(const std::string& file);
  /// Throws NetworkError, naming `missing_files`, if `fetch` has had to rely on the cache alone.
  void check_hub_available(std::string_view missing_files) const;

 private:
  struct Metadata {
    std::string etag;
    /// 0 if the server did not send it.
    size_t size;
  };

  void select_cache(const std::string& directory_name);
  /// Sends a HEAD request and returns its status. Resolves the revision from the response.
  long send_head(const std::string& file);
  /// Returns nullopt if the repository has no such file.
  std::optional<Metadata> request_metadata(const std::string& file);
  /// Whether a 404 without X-Error-Code means that `file` does not exist. Some mirrors send that
  /// for a missing file, but so does a failing proxy.
  bool confirm_absent(const std::string& file);
  /// Returns nullopt if the endpoint has no tree API, or the listing has several pages.
  std::optional<std::set<std::string>> request_listing();
  /// Whether the endpoint serves the repository, yet sends no X-Error-Code for a missing file.
  bool detect_missing_error_codes();
  void download(const std::string& file, const Metadata& metadata);
  std::string get_escaped_revision() const;
  std::string get_url_path(const std::string& file) const;
  [[noreturn]] void throw_http_error(const std::string& file, long status,
                                     std::string_view error_code) const;

  std::string name_;
  std::string revision_;
  DownloadProgress progress_;
  HubSettings settings_;
  std::filesystem::path directory_;
  std::optional<CachedCommit> commit_;
  /// The cached commit of `revision_`, if it holds only part of the model. It is used only for a
  /// cached tokenizer, or if the hub is unavailable.
  std::optional<CachedCommit> partial_commit_;
  std::optional<HubConnection> connection_;
  /// Why no more requests are sent. Empty while the hub is available.
  std::string unavailable_reason_;
  bool has_downloaded_ = false;
  bool omits_error_codes_ = false;
};

}  // namespace gnomon
