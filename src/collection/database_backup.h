#pragma once

#include <filesystem>
#include <stop_token>

#include "formats/sqlite.h"

namespace gnomon::collection {

/// Copies one state of `source` to a new file at `path`, with mode 0600.
void back_up_database(sqlite::Database& source, const std::filesystem::path& path,
                      const std::stop_token& stop);

}  // namespace gnomon::collection
