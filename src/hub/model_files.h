#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "formats/json.h"
#include "gnomon/progress.h"

namespace gnomon {

class FileSnapshot;
class Repository;
class Safetensors;

/// The files of a model, in a local directory or on the hub. A file is downloaded on first access.
/// File names come from untrusted files, so a path outside the model directory is rejected.
class ModelFiles {
 public:
  /// `source` is a local directory, or else a hub name. `revision` is a branch, tag or commit of a
  /// hub repository; empty means "main". A local directory with a `revision` is an InvalidArgument.
  explicit ModelFiles(const std::string& source, const DownloadProgress& progress = {},
                      const std::string& revision = {});

  const std::string& name() const { return name_; }
  /// The commit of the files found so far. Empty for a local directory.
  std::string commit() const;
  /// Applies `with_symlink_check`, unless the result is the root directory of the model.
  ModelFiles get_subdirectory(std::string_view path) const;
  /// Returns a copy that also rejects symlinks to outside the model directory. Use it for paths
  /// read from the model's files.
  ModelFiles with_symlink_check() const;

  std::optional<std::filesystem::path> find(std::string_view file) const;
  /// As `find`, but throws if `file` does not exist.
  std::filesystem::path require(std::string_view file) const;
  /// Returns a document with a null root if `file` does not exist.
  JsonDocument read_optional_json(std::string_view file) const;

  /// These read a required weights file, and include it in `hash_weights`.
  std::shared_ptr<const FileSnapshot> read_weights(std::string_view file) const;
  void read_safetensors(std::string_view file, Safetensors& tensors) const;
  /// Sets the number of threads that read weights, for all copies of this object. The default is 1.
  void set_thread_count(size_t thread_count) const { weights_->thread_count = thread_count; }
  /// The hash of the weights read so far, through any copy of this object, as they were when read.
  /// Collections store it, so its definition must never change.
  std::string hash_weights() const;

  /// Throws FileError for a missing file, or NetworkError if the hub was unavailable. `description`
  /// names the file or its alternatives.
  [[noreturn]] void throw_missing_file(std::string_view description) const;

 private:
  struct Weights {
    size_t thread_count = 1;
    std::map<std::filesystem::path, std::shared_ptr<const FileSnapshot>> snapshots;
  };

  std::string resolve_path(std::string_view file) const;
  std::optional<std::filesystem::path> find_local(std::string_view file) const;
  void check_symlink_target(const std::filesystem::path& path) const;

  bool checks_symlinks_ = false;
  std::string name_;
  std::filesystem::path subdirectory_;
  std::shared_ptr<Repository> repository_;  // Null for a local directory.
  std::shared_ptr<Weights> weights_ = std::make_shared<Weights>();
};

}  // namespace gnomon
