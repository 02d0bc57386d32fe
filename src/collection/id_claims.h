#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "collection/update_plan.h"

namespace gnomon::collection {

/// Assigns document ids to the files of one `index` call. As in a first run, an id belongs to the
/// first file in traversal order that has it.
class IdClaims {
 public:
  explicit IdClaims(UpdatePlan& plan) : plan_(plan) {}

  /// Assigns `id` to `plan.files[file_index]`, or else returns a description of its owner. If a
  /// later, unchanged file has the id, that file becomes pending.
  std::optional<std::string> claim_id(Connection& connection, const std::string& id,
                                      size_t file_index);

 private:
  /// Returns whether the file at `owner` releases a stored id that this run has not read from it.
  bool release_id(const std::filesystem::path& owner, size_t claimant_index);

  UpdatePlan& plan_;
  /// The index of the file in which this run found each id.
  std::unordered_map<std::string, size_t> file_indices_;
};

}  // namespace gnomon::collection
