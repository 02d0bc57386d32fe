#include "hub/repository.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/sha.h>
#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "core/errors.h"
#include "core/files.h"
#include "formats/json.h"
#include "hub/completeness.h"

namespace gnomon {

namespace fs = std::filesystem;

namespace {

constexpr size_t kCommitLength = 40;

/// A revision is also a relative path below refs/ in the cache.
bool is_valid_revision(const std::string& revision) {
  return std::ranges::none_of(revision, [](unsigned char c) { return c <= ' '; }) &&
         std::ranges::none_of(fs::path(revision), [](const fs::path& component) {
           return component.empty() || component == "/" || component.native().starts_with('.');
         });
}

std::string normalize_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

/// The etag of a file outside LFS is its git object id, or on some mirrors the SHA-1 of its
/// content. Returns true for any other form of etag.
bool matches_sha1_etag(const fs::path& path, std::string_view etag) {
  if (etag.size() != 2 * SHA_DIGEST_LENGTH || !is_hex_digest(etag)) return true;
  const auto has_digest = [&](const std::string& bytes) {
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA1(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest);
    return fmt::format("{:02x}", fmt::join(digest, "")) == etag;
  };
  const std::string content = read_file(path);
  return has_digest(fmt::format("blob {}", content.size()) + '\0' + content) || has_digest(content);
}

/// An etag names a file in blobs/.
bool is_valid_etag(std::string_view etag) {
  constexpr size_t kMaxLength = 200;
  return !etag.empty() && etag.size() <= kMaxLength && !etag.starts_with('.') &&
         std::ranges::all_of(etag,
                             [](unsigned char c) { return std::isgraph(c) != 0 && c != '/'; });
}

}  // namespace

Repository::Repository(std::string name, const std::string& revision, DownloadProgress progress)
    : name_(std::move(name)),
      revision_(revision.empty() ? "main" : revision),
      progress_(std::move(progress)),
      settings_(HubSettings::from_environment()) {
  if (!is_valid_revision(revision_))
    throw_error<InvalidArgument>("revision {:?} is not a valid branch, tag or commit", revision_);
  std::string directory_name = "models--" + name_;
  if (const size_t slash = directory_name.find('/'); slash != directory_name.npos)
    directory_name.replace(slash, 1, "--");
  select_cache(directory_name);
  if (settings_.is_offline) unavailable_reason_ = "HF_HUB_OFFLINE is set";
}

void Repository::select_cache(const std::string& directory_name) {
  const bool is_commit = revision_.size() == kCommitLength && is_hex_digest(revision_);
  if (is_commit) {
    for (char& digit : revision_) digit = static_cast<char>(std::tolower(digit));
  }
  const auto open_commit = [&](const fs::path& cache_directory) {
    return is_commit ? CachedCommit(cache_directory / directory_name, revision_)
                     : CachedCommit::read_ref(cache_directory / directory_name, revision_);
  };
  commit_ = open_commit(settings_.cache_directory);
  bool is_complete = commit_ && is_model_cached(*commit_);
  if (!is_complete && !settings_.sentence_transformers_cache_directory.empty()) {
    auto fallback_commit = open_commit(settings_.sentence_transformers_cache_directory);
    is_complete = fallback_commit && is_model_cached(*fallback_commit);
    const auto has_snapshot = [](const auto& commit) {
      return commit && directory_exists(commit->get_path());
    };
    if (is_complete || (has_snapshot(fallback_commit) && !has_snapshot(commit_))) {
      commit_ = std::move(fallback_commit);
      settings_.cache_directory = settings_.sentence_transformers_cache_directory;
    }
  }
  directory_ = settings_.cache_directory / directory_name;
  if (!is_complete && !is_commit) partial_commit_ = std::exchange(commit_, std::nullopt);
}

bool Repository::is_valid_name(std::string_view name) {
  const auto is_word_character = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  const auto is_valid_component = [&](std::string_view component) {
    return !component.empty() && component.size() <= 96 && is_word_character(component.front()) &&
           is_word_character(component.back()) && component.find("--") == component.npos &&
           component.find("..") == component.npos && std::ranges::all_of(component, [&](char c) {
             return is_word_character(c) || c == '-' || c == '.';
           });
  };
  const size_t slash = name.find('/');
  return is_valid_component(name.substr(0, slash)) && is_valid_component(name.substr(slash + 1));
}

void Repository::check_hub_available(std::string_view missing_files) const {
  if (unavailable_reason_.empty()) return;
  throw_error<NetworkError>("{} of model {} is not in {}, and {}", missing_files, name_,
                            settings_.cache_directory.native(), unavailable_reason_);
}

std::optional<fs::path> Repository::fetch(const std::string& file) {
  if (!commit_ && partial_commit_) {
    // A model's load starts with modules.json, so this request comes from a load of a tokenizer.
    const bool is_cached_tokenizer =
        file.starts_with("tokenizer") &&
        partial_commit_->get_presence(file) != CachedCommit::Presence::kUnknown;
    if (is_cached_tokenizer || !unavailable_reason_.empty()) commit_ = partial_commit_;
  }
  if (commit_) {
    if (auto path = commit_->find_file(file)) return path;
    if (commit_->get_presence(file) == CachedCommit::Presence::kAbsent) return std::nullopt;
  }
  // After a download the cache is known to have been partial, so absence cannot be assumed.
  const auto can_skip_file = [&] {
    return commit_ && !has_downloaded_ && can_assume_absent(*commit_, file, settings_.is_offline);
  };
  if (!unavailable_reason_.empty()) {
    if (can_skip_file()) return std::nullopt;
    if (commit_ && is_file(commit_->get_path(file))) {
      throw_error<NetworkError>("{} of model {} is corrupt in {}, and {}", file, name_,
                                settings_.cache_directory.native(), unavailable_reason_);
    }
    check_hub_available(file);
  }

  std::optional<Metadata> metadata;
  try {
    metadata = request_metadata(file);
  } catch (const Error& error) {
    if (commit_ ? !can_skip_file() : !partial_commit_) throw;
    unavailable_reason_ = fmt::format("the hub is unavailable: {}", error.what());
    return fetch(file);
  }
  if (!metadata) return std::nullopt;
  if (!commit_->find_file(file)) download(file, *metadata);
  return commit_->get_path(file);
}

std::string Repository::get_escaped_revision() const {
  return HubConnection::escape_segment(commit_ ? commit_->get_commit() : revision_);
}

std::string Repository::get_url_path(const std::string& file) const {
  return fmt::format("/{}/resolve/{}{}", name_, get_escaped_revision(),
                     HubConnection::escape_path(file));
}

long Repository::send_head(const std::string& file) {
  if (!connection_) connection_.emplace(settings_);
  const long status = connection_->send_head(get_url_path(file));
  const std::string commit = connection_->get_header("X-Repo-Commit");
  if (!is_hex_digest(commit)) return status;
  if (!commit_) {
    commit_.emplace(directory_, commit);
    commit_->write_ref(revision_);
  } else if (commit != commit_->get_commit()) {
    throw_error<NetworkError>("{} returned {} of model {} from commit {}; expected {}",
                              settings_.endpoint, file, name_, commit, commit_->get_commit());
  }
  return status;
}

std::optional<Repository::Metadata> Repository::request_metadata(const std::string& file) {
  const long status = send_head(file);
  const std::string error_code = connection_->get_header("X-Error-Code");
  if (status == 404 && error_code == "EntryNotFound") {
    if (commit_) commit_->mark_absent(file);
    return std::nullopt;
  }
  if (status == 404 && error_code.empty() && confirm_absent(file)) return std::nullopt;
  if (status >= 400) throw_http_error(file, status, error_code);

  std::string etag = connection_->get_header("X-Linked-Etag");
  if (etag.empty()) etag = connection_->get_header("ETag");
  etag = normalize_etag(etag);
  std::string size = connection_->get_header("X-Linked-Size");
  if (size.empty() && status == 200) size = connection_->get_header("Content-Length");
  if (!commit_) {
    throw_error<NetworkError>(
        "{} is not a model hub: its response for {} has no valid X-Repo-Commit header",
        settings_.endpoint, file);
  }
  if (!is_valid_etag(etag))
    throw_error<NetworkError>("{} returned the invalid etag {:?} for {}", settings_.endpoint, etag,
                              file);
  return Metadata{etag, std::strtoull(size.c_str(), nullptr, 10)};
}

bool Repository::confirm_absent(const std::string& file) {
  if (!omits_error_codes_) {
    auto listing = request_listing();
    if (listing && !commit_) {
      // A listing does not name its commit, but the response for any listed file does.
      send_head(*listing->begin());
      if (commit_) listing = request_listing();
    }
    if (listing) {
      const bool is_absent = !listing->contains(file);
      if (commit_) commit_->save_listing(std::move(*listing));
      return is_absent;
    }
    omits_error_codes_ = detect_missing_error_codes();
  }
  return omits_error_codes_ && send_head(file) == 404;
}

std::optional<std::set<std::string>> Repository::request_listing() try {
  constexpr size_t kMaxListingSize = size_t{16} << 20;
  const std::string path =
      fmt::format("/api/models/{}/tree/{}?recursive=true", name_, get_escaped_revision());
  std::string body;
  const long status = connection_->send_get(path, [&](size_t offset, std::string_view bytes) {
    if (offset > kMaxListingSize)
      throw_error<FormatError>("{} exceeds {} bytes", path, kMaxListingSize);
    body.resize(offset);
    body += bytes;
  });
  if (status != 200 || connection_->get_header("Link").find("next") != std::string::npos)
    return std::nullopt;
  const JsonDocument entries(body, path);
  std::set<std::string> files;
  for (const Json entry : entries.root()) {
    if (entry["type"].string() == "file") files.emplace(entry["path"].string());
  }
  return files.empty() ? std::nullopt : std::optional(std::move(files));
} catch (const FormatError&) {
  return std::nullopt;
}

bool Repository::detect_missing_error_codes() {
  if (send_head("gnomon-nonexistent-file") != 404 ||
      !connection_->get_header("X-Error-Code").empty())
    return false;
  return std::ranges::any_of(std::array{"config.json", "modules.json", "tokenizer.json",
                                        "tokenizer_config.json", "vocab.txt", "README.md"},
                             [&](const char* file) { return send_head(file) < 400; });
}

void Repository::throw_http_error(const std::string& file, long status,
                                  std::string_view error_code) const {
  const auto not_found = std::make_error_code(std::errc::no_such_file_or_directory);
  if (error_code == "GatedRepo")
    throw_error<NetworkError>("model {} is gated: accept its terms on the hub, and set HF_TOKEN",
                              name_);
  if (error_code == "RevisionNotFound") {
    const bool is_cached_ref = commit_ && commit_->get_commit() != revision_;
    throw FileError(
        is_cached_ref
            ? fmt::format("cached commit {} of model {} is no longer on the hub; delete {}",
                          commit_->get_commit(), name_, (directory_ / "refs" / revision_).native())
            : fmt::format("model {} has no revision {:?}", name_, revision_),
        not_found);
  }
  const bool is_repository_served = commit_ && error_code.empty() && status == 404;
  if (!is_repository_served && (status == 401 || status == 403 || status == 404)) {
    throw FileError(
        fmt::format("model {} is not a local directory, and {} does not serve its {} (HTTP {}); "
                    "a private model needs HF_TOKEN",
                    name_, settings_.endpoint, file, status),
        not_found);
  }
  throw_error<NetworkError>("cannot fetch {} of model {} from {}: HTTP {}", file, name_,
                            settings_.endpoint, status);
}

void Repository::download(const std::string& file, const Metadata& metadata) {
  const std::string& etag = metadata.etag;
  const size_t expected_size = metadata.size;
  has_downloaded_ = true;
  const fs::path blob = directory_ / "blobs" / etag;
  const fs::path link = commit_->get_path(file);
  const fs::path lock_path =
      settings_.cache_directory / ".locks" / directory_.filename() / (etag + ".lock");
  for (const fs::path& path : {blob, link, lock_path}) make_directories(path.parent_path());
  // The lock only avoids a duplicate download. Integrity comes from the atomic write.
  const File lock(lock_path, O_CREAT | O_RDONLY, 0664);
  flock(lock.descriptor(), LOCK_EX);

  if (!is_file(blob) || !commit_->verify_blob(blob, etag)) {
    AtomicFile blob_file(blob);
    size_t received_size = 0;
    const long status =
        connection_->send_get(get_url_path(file), [&](size_t offset, std::string_view bytes) {
          received_size = offset + bytes.size();
          if (expected_size > 0 && received_size > expected_size)
            throw_error<NetworkError>("the download of {} exceeds the expected size of {} bytes",
                                      file, expected_size);
          blob_file.overwrite(offset, bytes);
          if (progress_) progress_(file, received_size, expected_size);
        });
    if (status != 200) throw_http_error(file, status, connection_->get_header("X-Error-Code"));
    if (received_size < expected_size)
      throw_error<NetworkError>("the download of {} is truncated: received {} of {} bytes", file,
                                received_size, expected_size);
    blob_file.commit();
    // If the size is unknown, only the SHA-1 detects a truncated response.
    if (!commit_->verify_blob(blob, etag) ||
        (expected_size == 0 && !matches_sha1_etag(blob, etag))) {
      std::error_code ignored;
      fs::remove(blob, ignored);
      throw_error<NetworkError>(
          "the download of {} is corrupt: its hash does not match the etag {}", file, etag);
    }
  }
  if (commit_->find_file(file)) return;
  std::error_code error;
  fs::remove(link, error);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (error && !is_file(link)) throw_file_error("create", link, error);
}

}  // namespace gnomon
