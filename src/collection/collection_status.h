#pragma once

#include "collection/storage.h"

namespace gnomon::collection {

/// Implement Collection::get_status and Collection::list_skipped_files.
CollectionStatus read_collection_status(Storage& storage);
std::vector<SkippedFile> read_skipped_files(Storage& storage);

}  // namespace gnomon::collection
