#pragma once

// The text format of a collection's status, for the terminal and MCP.

#include <string>
#include <string_view>

#include "gnomon/collection.h"
#include "service/collection_location.h"

namespace gnomon::service {

/// Returns "1 NOUN" or "N NOUNs".
std::string format_count(size_t count, std::string_view noun);
/// Returns "EMBEDDED of TOTAL passages (PERCENT%)".
std::string format_vector_progress(size_t passage_count, size_t pending_passage_count);

/// Unless `lists_all` is set, long lists of sources and skipped files are summarized.
std::string format_status(const Collection& collection, const CollectionLocation& location,
                          const PathFormatter& paths, bool lists_all);

}  // namespace gnomon::service
