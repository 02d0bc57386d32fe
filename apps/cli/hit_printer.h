#pragma once

#include <span>

#include "cli/arguments.h"
#include "service/collection_location.h"

namespace gnomon::cli {

/// Writes `hits` to standard output in the format that `arguments` select. Text around a passage
/// comes from `collection`, or from the hit's file if that is null.
void print_hits(std::span<const PassageHit> hits, const Arguments& arguments,
                const Collection* collection, const service::PathFormatter& paths);

}  // namespace gnomon::cli
