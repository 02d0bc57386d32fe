#pragma once

#include "collection/storage.h"

namespace gnomon::collection {

/// Implement Collection::upsert.
UpdateReport upsert_documents(Storage& storage, std::span<const Document> documents,
                              const UpdateOptions& options);
UpdateReport upsert_with_vectors(Storage& storage, std::span<const Document> documents,
                                 MatrixView vectors, const UpdateOptions& options);
/// Implements Collection::update_metadata.
void update_metadata(Storage& storage, std::span<const std::string> ids,
                     std::span<const std::string> metadata);
/// Implements Collection::remove.
size_t remove_documents(Storage& storage, std::span<const std::string> ids);

}  // namespace gnomon::collection
