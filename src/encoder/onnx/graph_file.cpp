#include "encoder/onnx/graph_file.h"

#include <algorithm>

#include "core/arithmetic.h"
#include "core/errors.h"

namespace gnomon::encoder {

GraphFile::GraphFile(const ModelFiles& files, const std::filesystem::path& file)
    : path(files.require(file.native())) {
  graph = onnx::read_graph(snapshots.emplace_back(files.read_weights(file.native()))->get_bytes(),
                           path.native());
  for (const std::string_view location : graph.data_files) {
    const std::filesystem::path relative_path = location;
    if (relative_path.is_absolute() || std::ranges::count(relative_path, "..") > 0) {
      throw_error<FormatError>("{} refers to {:?}, which is outside its directory", path.native(),
                               location);
    }
    snapshots.push_back(
        files.with_symlink_check().read_weights((file.parent_path() / relative_path).native()));
    data_files[location] = snapshots.back()->get_bytes();
  }
  for (auto& [name, constant] : graph.constants) {
    if (constant.external_location.empty()) continue;
    const std::string_view bytes = data_files[constant.external_location];
    const size_t element_size = constant.type == onnx::ElementType::kInt64 ? 8 : 4;
    // A size mismatch, due to another element type or a truncated file, is detected when `raw_data`
    // is used.
    constant.raw_data = bytes.substr(std::min(constant.external_offset, bytes.size()),
                                     saturating_multiply(constant.element_count(), element_size));
  }
}

}  // namespace gnomon::encoder
