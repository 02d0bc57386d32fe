#include "collection/id_claims.h"

#include "collection/stored_documents.h"

namespace gnomon::collection {

std::optional<std::string> IdClaims::claim_id(Connection& connection, const std::string& id,
                                              size_t file_index) {
  const auto claim = file_indices_.find(id);
  if (claim != file_indices_.end() && plan_.files[claim->second].state != FileState::kExcluded)
    return plan_.files[claim->second].source.path;
  if (const auto stored = find_document(connection, id)) {
    if (!stored->origin.file) return "an upserted document";
    std::string owner = read_file_path(connection, *stored->origin.file);
    if (!release_id(owner, file_index)) return owner;
  }
  file_indices_[id] = file_index;
  return std::nullopt;
}

bool IdClaims::release_id(const std::filesystem::path& owner, size_t claimant_index) {
  const auto listed = plan_.file_indices.find(owner.native());
  if (listed == plan_.file_indices.end()) {
    return plan_.obsolete_files.contains(owner) ||
           (is_file_missing(owner) && !plan_.sources->find_unmounted_ancestor(owner));
  }
  PlannedFile& file = plan_.files[listed->second];
  if (listed->second < claimant_index)
    return file.state == FileState::kRead || file.state == FileState::kExcluded;
  if (file.state == FileState::kUnchanged) plan_.set_state(file, FileState::kPending);
  return true;
}

}  // namespace gnomon::collection
