#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace gnomon {

/// Whether `text` is a hexadecimal digest of 32 to 64 digits, such as a commit.
bool is_hex_digest(std::string_view text);

/// The huggingface_hub cache entry for one commit of a repository. Sends no requests.
class CachedCommit {
 public:
  enum class Presence { kPresent, kAbsent, kUnknown };

  /// `directory` is the repository's directory in the cache.
  CachedCommit(std::filesystem::path directory, std::string commit);

  /// The commit that `refs/REVISION` names, if that file exists and is valid.
  static std::optional<CachedCommit> read_ref(const std::filesystem::path& directory,
                                              const std::string& revision);

  const std::filesystem::path& get_directory() const { return directory_; }
  const std::string& get_commit() const { return commit_; }
  /// The path of `file` in the snapshot, whether or not it exists.
  std::filesystem::path get_path(const std::filesystem::path& file = {}) const;
  /// The path of `file`, if it is cached and not corrupt.
  std::optional<std::filesystem::path> find_file(const std::string& file) const;
  /// Whether the repository has `file`. A present file need not be cached.
  Presence get_presence(const std::string& file) const;
  bool has_absence_markers() const;
  /// Hashes the file at `path`, unless its size and mtime equal those of the last verification.
  bool verify_blob(const std::filesystem::path& path, const std::string& etag) const;

  /// These writes only avoid later requests, so they ignore errors such as a read-only cache.
  void write_ref(const std::string& revision) const;
  void mark_absent(const std::string& file) const;
  void save_listing(std::set<std::string> files);

 private:
  void read_listing();

  std::filesystem::path directory_;
  std::string commit_;
  /// Every file of the commit, if known.
  std::optional<std::set<std::string>> listing_;
};

}  // namespace gnomon
