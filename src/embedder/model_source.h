#pragma once

#include <filesystem>
#include <string>

#include "embedder/pipeline_config.h"
#include "gnomon/embedder.h"

namespace gnomon::embedder {

struct ModelSource {
  ModelFiles files;
  /// The ONNX graph that the caller selected, relative to `files`. May be empty.
  std::filesystem::path graph_path;
};

/// `name` is a directory, a hub name or an .onnx file.
ModelSource resolve_model_source(const std::string& name, const ModelOptions& options, Task task);

}  // namespace gnomon::embedder
