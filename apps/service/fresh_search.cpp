#include "service/fresh_search.h"

#include <algorithm>
#include <set>

#include "service/status_text.h"
#include "support/errors.h"

namespace gnomon::service {

Freshness refresh_for_search(Collection& collection, SearchMode mode, RefreshOptions options) {
  if (mode == SearchMode::kKeyword) options.max_embedded_passages = 0;
  RefreshReport report;
  try {
    report = collection.refresh(options);
  } catch (const Error& error) {
    if (options.stop.stop_requested() || dynamic_cast<const FormatError*>(&error) != nullptr) throw;
    return {true, {fmt::format("the index was not updated: {}", error.what())}};
  }
  Freshness freshness{report.backlog_file_count > 0};
  if (freshness.has_backlog) {
    freshness.notes.push_back(
        fmt::format("{} not indexed yet, and not searched; run `gnomon index`",
                    format_count(report.backlog_file_count, "changed file")));
  }
  if (report.update.unreadable > 0) {
    freshness.notes.push_back(
        fmt::format("skipped {}; see `gnomon status`",
                    format_count(report.update.unreadable, "unreadable item")));
  }
  if (report.pending_passage_count > 0 && mode != SearchMode::kKeyword) {
    freshness.notes.push_back(
        fmt::format("vectors: {}; the others match only by keyword until `gnomon index` completes",
                    format_vector_progress(collection.get_status().passage_count,
                                           report.pending_passage_count)));
  }
  return freshness;
}

void validate_path_filter(const Collection& collection, const PathFilter& under) {
  if (!under.paths) return;
  for (const std::filesystem::path& path : *under.paths) {
    if (collection.count({.under = {path}}) == 0)
      throw_error<InvalidArgument>("the collection has no files under {}", path.native());
  }
}

size_t get_max_candidate_count(size_t k, bool has_reranker) {
  constexpr size_t kOversamplingFactor = 16;
  constexpr size_t kMinCandidateCount = 4096;
  const size_t count = std::min(k, SIZE_MAX / kOversamplingFactor / 2) * kOversamplingFactor;
  return std::max({k, count, has_reranker ? 0 : kMinCandidateCount});
}

void select_hits(std::vector<PassageHit>& hits, size_t k, HitSelection selection) {
  std::set<std::filesystem::path> paths;
  std::erase_if(hits, [&](const PassageHit& hit) {
    return (selection.omits_stale_hits && hit.is_stale) ||
           (selection.has_distinct_files && !hit.path.empty() && !paths.insert(hit.path).second);
  });
  hits.resize(std::min(hits.size(), k));
}

std::vector<PassageHit> search_with_selection(const Collection& collection, std::string_view query,
                                              QueryOptions options, HitSelection selection) {
  constexpr size_t kGrowthFactor = 8;
  const size_t k = options.k;
  const size_t max_count = get_max_candidate_count(k, options.reranker.has_value());
  if (selection.has_distinct_files) options.max_per_document = 1;
  for (;; options.k = std::min(options.k * kGrowthFactor, max_count)) {
    std::vector<PassageHit> hits = collection.search(query, options);
    const bool is_exhausted = hits.size() < options.k || options.k == max_count;
    select_hits(hits, k, selection);
    if (hits.size() == k || is_exhausted) return hits;
  }
}

}  // namespace gnomon::service
