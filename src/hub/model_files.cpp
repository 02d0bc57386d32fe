#include "hub/model_files.h"

#include "core/errors.h"
#include "core/files.h"
#include "formats/safetensors.h"
#include "hub/repository.h"

namespace gnomon {

namespace fs = std::filesystem;

namespace {

[[noreturn]] void throw_not_found(const std::string& message) {
  throw FileError(message, std::make_error_code(std::errc::no_such_file_or_directory));
}

}  // namespace

ModelFiles::ModelFiles(const std::string& source, const DownloadProgress& progress,
                       const std::string& revision)
    : name_(source) {
  if (directory_exists(source)) {
    if (revision.empty()) return;
    throw_error<InvalidArgument>(
        "revision {:?} requires a hub model, but {:?} is a local directory", revision, source);
  }
  if (!Repository::is_valid_name(source)) {
    throw_not_found(fmt::format("model {:?} is neither a directory nor a hub name", source));
  }
  repository_ = std::make_shared<Repository>(source, revision, progress);
}

std::string ModelFiles::commit() const { return repository_ ? repository_->get_commit() : ""; }

std::string ModelFiles::resolve_path(std::string_view file) const {
  const fs::path path = (subdirectory_ / file).lexically_normal();
  if (path.is_absolute() || (!path.empty() && *path.begin() == "..") ||
      file.find('\0') != file.npos) {
    throw_error<FormatError>("model {} refers to {:?}, which is outside its directory", name_,
                             file);
  }
  return path.native();
}

ModelFiles ModelFiles::get_subdirectory(std::string_view path) const {
  ModelFiles files = *this;
  files.subdirectory_ = resolve_path(path);
  return files.subdirectory_.empty() || files.subdirectory_ == "." ? files
                                                                   : files.with_symlink_check();
}

ModelFiles ModelFiles::with_symlink_check() const {
  ModelFiles files = *this;
  files.checks_symlinks_ = true;
  return files;
}

void ModelFiles::check_symlink_target(const fs::path& path) const {
  std::error_code error;
  const fs::path target = fs::canonical(path, error);
  if (error) throw_file_error("open", path, error);
  const fs::path model_directory = fs::canonical(name_, error);
  const auto is_target_under = [&](const fs::path& directory) {
    return *target.lexically_relative(directory).begin() != "..";
  };
  bool is_inside = !error && is_target_under(model_directory);
  // The files of CACHE/models--NAME/snapshots/COMMIT are symlinks to blobs in that cache.
  for (fs::path ancestor = model_directory; ancestor.has_relative_path();
       ancestor = ancestor.parent_path()) {
    const fs::path repository = ancestor.parent_path();
    if (ancestor.filename() != "snapshots") continue;
    is_inside |= is_target_under(repository.filename().native().starts_with("models--")
                                     ? repository.parent_path()
                                     : repository / "blobs");
  }
  if (!is_inside) {
    throw_error<FormatError>("model {} refers to {:?}, which is a symlink to outside its directory",
                             name_, path.lexically_relative(name_).native());
  }
}

std::optional<fs::path> ModelFiles::find_local(std::string_view file) const {
  const fs::path path = fs::path(name_) / resolve_path(file);
  // A dangling symlink is reported when it is read: skipping it would change the model's pipeline.
  std::error_code error;
  return fs::symlink_status(path, error).type() == fs::file_type::not_found ? std::nullopt
                                                                            : std::optional(path);
}

std::optional<fs::path> ModelFiles::find(std::string_view file) const {
  auto path = repository_ ? repository_->fetch(resolve_path(file)) : find_local(file);
  if (path && checks_symlinks_ && !repository_) check_symlink_target(*path);
  return path;
}

std::shared_ptr<const FileSnapshot> ModelFiles::read_weights(std::string_view file) const {
  const fs::path path = require(file);
  auto snapshot = std::make_shared<const FileSnapshot>(path, weights_->thread_count);
  weights_->snapshots.emplace(path, snapshot);
  return snapshot;
}

void ModelFiles::read_safetensors(std::string_view file, Safetensors& tensors) const {
  const fs::path path = require(file);
  weights_->snapshots.emplace(path, tensors.add_file(path, weights_->thread_count));
}

std::string ModelFiles::hash_weights() const {
  uint64_t hash_sum = 0;
  for (const auto& [path, snapshot] : weights_->snapshots) {
    // Stored fingerprints omit these extensions, even for a shard or an ONNX data file.
    const fs::path extension = path.extension();
    if (extension != ".json" && extension != ".txt" && extension != ".model")
      hash_sum += snapshot->compute_hash();
  }
  return fmt::format("{:016x}", hash_sum);
}

fs::path ModelFiles::require(std::string_view file) const {
  const auto path = find(file);
  if (!path) throw_missing_file(resolve_path(file));
  return *path;
}

JsonDocument ModelFiles::read_optional_json(std::string_view file) const {
  return JsonDocument::read_optional(find(file));
}

void ModelFiles::throw_missing_file(std::string_view description) const {
  if (repository_) repository_->check_hub_available(description);
  throw_not_found(fmt::format("model {} has no {}{}", name_, description,
                              repository_ ? " on the hub, or does not exist" : ""));
}

}  // namespace gnomon
