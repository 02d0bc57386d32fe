#pragma once

#include <optional>
#include <string>

#include "gnomon/collection.h"

namespace gnomon::service {

/// What a server serves. The ids are the model names that responses report.
struct Models {
  /// A result of Embedder::without_normalization. Unset for a collection that has no model.
  std::optional<Embedder> embedder = {};
  std::string embedder_id = {};
  std::optional<Reranker> reranker = {};
  std::string reranker_id = {};
  std::optional<Collection> collection = {};
  /// Set if `collection` is a project's, which is then refreshed before each read.
  std::optional<std::filesystem::path> project_directory = {};
};

}  // namespace gnomon::service
