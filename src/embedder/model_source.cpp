#include "embedder/model_source.h"

#include <algorithm>

#include "core/files.h"
#include "hub/repository.h"

namespace gnomon::embedder {
namespace {

namespace fs = std::filesystem;

/// As in sentence-transformers, a hub name without an owner gets that library's organization,
/// unless it is a base model such as bert-base-uncased.
std::string add_default_owner(const std::string& name, Task task) {
  constexpr std::string_view kPrefixes[] = {"bert-",          "camembert-", "distilbert-",
                                            "distilroberta-", "roberta-",   "xlm-roberta-"};
  constexpr std::string_view kSuffixes[] = {"-base", "-large", "cased", "-chinese", "-masking"};
  const bool is_base_model =
      std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); }) &&
      std::ranges::any_of(kSuffixes, [&](auto suffix) { return name.ends_with(suffix); });
  if (is_base_model || name.find('/') != name.npos || directory_exists(name) ||
      !Repository::is_valid_name(name))
    return name;
  return (task == Task::kRerank ? "cross-encoder/" : "sentence-transformers/") + name;
}

/// An export is usually in the subdirectory "onnx" of the model's directory.
fs::path find_model_directory(const fs::path& graph_path) {
  const fs::path directory = graph_path.parent_path();
  const fs::path parent = directory.parent_path();
  const bool is_subdirectory =
      directory.filename() == "onnx" &&
      (is_file(parent / "modules.json") ||
       (is_file(parent / "config.json") && !is_file(directory / "config.json")));
  return is_subdirectory ? parent : directory;
}

}  // namespace

ModelSource resolve_model_source(const std::string& name, const ModelOptions& options, Task task) {
  // An unusable GPU is reported before any download.
  if (options.device.kind == Device::Kind::kCuda) options.device.resolve();
  if (!is_file(name) && !name.ends_with(".onnx")) {
    return {ModelFiles(add_default_owner(name, task), options.on_download, options.revision),
            options.graph.file};
  }
  const fs::path path = fs::absolute(name).lexically_normal();
  if (!is_file(name))
    throw_file_error("open", name, std::make_error_code(std::errc::no_such_file_or_directory));
  if (path.extension() != ".onnx")
    throw_error<InvalidArgument>("model {} is a file, but not .onnx; pass its directory", name);
  if (!options.graph.file.empty()) {
    throw_error<InvalidArgument>("model {} is an ONNX graph, so the graph file {} cannot be used",
                                 name, options.graph.file);
  }
  const fs::path directory = find_model_directory(path);
  return {ModelFiles(directory, {}, options.revision), path.lexically_relative(directory)};
}

}  // namespace gnomon::embedder
