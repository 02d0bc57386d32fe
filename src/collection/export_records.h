#pragma once

#include "collection/storage.h"

namespace gnomon::collection {

/// Implement the Collection methods of the same names.
size_t stream_records(Storage& storage, FunctionRef<void(std::string_view)> write);
size_t export_records(Storage& storage, const std::filesystem::path& path);

}  // namespace gnomon::collection
