#pragma once

#include <filesystem>
#include <vector>

#include "cli/arguments.h"

namespace gnomon::cli {

/// What `gnomon index` reads and writes.
struct IndexTarget {
  std::filesystem::path collection_path;
  /// If empty, the collection exists and its remembered sources are updated.
  std::vector<std::filesystem::path> paths;
  /// The root of the project, if the collection is in .gnomon and was not named explicitly.
  std::filesystem::path project_directory = {};
};

/// Without --output, selects the project that contains all paths. If there is none, creates .gnomon
/// in the only directory argument, or else in the current directory or an argument's directory that
/// contains all paths.
IndexTarget prepare_index_target(const Arguments& arguments);

/// Removes the collection if it has no documents, and then its .gnomon directory.
void remove_empty_target(const IndexTarget& target);

}  // namespace gnomon::cli
