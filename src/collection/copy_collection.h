#pragma once

#include "collection/storage.h"

namespace gnomon::collection {

/// Implements Collection::copy.
void copy_collection(Storage& storage, const std::filesystem::path& path,
                     const std::optional<CollectionModel>& model, const UpdateOptions& options);

}  // namespace gnomon::collection
