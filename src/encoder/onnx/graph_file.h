#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/file_snapshot.h"
#include "formats/onnx.h"
#include "formats/onnx_inline.h"
#include "hub/model_files.h"

namespace gnomon::encoder {

/// An ONNX file and its external data files, copied into memory.
struct GraphFile {
  /// Rejects an external data file outside the directory of `file`.
  GraphFile(const ModelFiles& files, const std::filesystem::path& file);

  std::filesystem::path path;
  /// `raw_data` is set for constants with external data too.
  onnx::Graph graph;
  /// The ONNX file, followed by the external data files.
  std::vector<std::shared_ptr<const FileSnapshot>> snapshots;
  onnx::DataFiles data_files;
};

}  // namespace gnomon::encoder
