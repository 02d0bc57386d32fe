#pragma once

#include <filesystem>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/file_snapshot.h"
#include "formats/tensor.h"

namespace gnomon {

/// The tensors of one or more safetensors files. They are valid for the lifetime of this object,
/// and are unaffected by later changes to the files.
class Safetensors {
 public:
  struct Entry {
    std::string dtype;
    std::vector<size_t> shape;
    std::string_view bytes;
    const FileSnapshot* snapshot;
    std::string path;
  };

  /// Reads a file, and checks that every tensor is within its bounds. Add a model's weights through
  /// `ModelFiles::read_safetensors`, which includes them in the fingerprint.
  std::shared_ptr<const FileSnapshot> add_file(const std::filesystem::path& path,
                                               size_t thread_count);

  const std::vector<std::shared_ptr<const FileSnapshot>>& get_snapshots() const {
    return snapshots_;
  }
  bool contains(std::string_view name) const { return entries_.contains(name); }
  const Entry& get_entry(std::string_view name) const;
  /// Returns a tensor of rank 1 or 2. Throws FormatError unless it has `expected_shape`.
  Tensor get_tensor(std::string_view name, std::initializer_list<size_t> expected_shape) const;

  /// Returns a non-empty tensor of rank 2.
  Tensor get_matrix(std::string_view name) const;
  /// Reads an I32 or I64 tensor whose values must be in [0, limit).
  std::vector<size_t> read_indices(std::string_view name, size_t limit) const;

 private:
  std::vector<std::shared_ptr<const FileSnapshot>> snapshots_;
  std::string last_path_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace gnomon
