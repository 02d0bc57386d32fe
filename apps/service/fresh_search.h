#pragma once

// Searching a collection whose files may have changed since it was updated.

#include <string>
#include <string_view>
#include <vector>

#include "gnomon/collection.h"

namespace gnomon::service {

struct Freshness {
  /// Whether some stored documents may differ from their files.
  bool has_backlog = false;
  /// Messages that describe the backlog and the missing vectors.
  std::vector<std::string> notes = {};
};

/// Calls `refresh` before a search in `mode`. A keyword search embeds nothing. A failure to update
/// the collection is reported as a note, unless the file is corrupt or was replaced.
Freshness refresh_for_search(Collection& collection, SearchMode mode, RefreshOptions options);

/// Throws InvalidArgument unless each path of `under` contains an indexed file.
void validate_path_filter(const Collection& collection, const PathFilter& under);

struct HitSelection {
  bool omits_stale_hits = false;
  /// Keeps only the best hit of each file, also among its records.
  bool has_distinct_files = false;
};

/// Returns the number of hits among which to look for `k` that a HitSelection keeps.
size_t get_max_candidate_count(size_t k, bool has_reranker);
/// Keeps the first `k` elements of `hits` that pass `selection`.
void select_hits(std::vector<PassageHit>& hits, size_t k, HitSelection selection);
/// Searches with an increasing k until `options.k` hits pass `selection`.
std::vector<PassageHit> search_with_selection(const Collection& collection, std::string_view query,
                                              QueryOptions options, HitSelection selection);

}  // namespace gnomon::service
