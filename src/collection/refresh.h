#pragma once

#include "collection/storage.h"

namespace gnomon::collection {

/// Implements Collection::refresh.
RefreshReport refresh_sources(Storage& storage, const RefreshOptions& options);

/// Implements Collection::watch.
void watch_sources(Storage& storage, const UpdateOptions& options,
                   const std::function<void(const UpdateReport&)>& on_update);

}  // namespace gnomon::collection
