#pragma once

#include "collection/storage.h"

namespace gnomon::collection {

/// Implements Collection::remove_paths.
size_t remove_stored_paths(Storage& storage, std::span<const std::filesystem::path> paths);
/// Implements Collection::remove_records.
size_t remove_stored_records(Storage& storage, std::span<const std::string> ids);

}  // namespace gnomon::collection
