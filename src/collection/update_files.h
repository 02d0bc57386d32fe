#pragma once

#include "collection/update_plan.h"

namespace gnomon::collection {

/// Implements Collection::index and Collection::index_sources.
UpdateReport update_files(Storage& storage, UpdatePaths paths, const UpdateOptions& options);

/// Commits the text and keywords of the files in `plan`. The caller holds the index lock.
UpdateReport commit_file_texts(Storage& storage, UpdatePlan& plan, const UpdateOptions& options);

}  // namespace gnomon::collection
