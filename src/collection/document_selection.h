#pragma once

#include <vector>

#include "collection/storage.h"

namespace gnomon::collection {

/// Implement Collection::list, Collection::count and Collection::remove_matching.
std::vector<Document> list_documents(Storage& storage, const ListOptions& options);
size_t count_documents(Storage& storage, const DocumentFilter& filter);
size_t remove_matching_documents(Storage& storage, const DocumentFilter& filter);

}  // namespace gnomon::collection
