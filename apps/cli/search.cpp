#include <future>
#include <set>

#include "cli/commands.h"
#include "cli/hit_printer.h"
#include "cli/skip_reporter.h"
#include "cli/terminal.h"
#include "service/fresh_search.h"

namespace gnomon::cli {
namespace {

void report_stale_files(std::span<const PassageHit> hits, const service::PathFormatter& paths) {
  std::set<std::filesystem::path> reported_paths;
  for (const PassageHit& hit : hits) {
    if (hit.is_stale && reported_paths.insert(hit.path).second)
      print_diagnostic(paths.format_path(hit.path) +
                       " was changed or deleted after indexing; run gnomon index");
  }
}

QueryOptions make_query_options(const Arguments& arguments) {
  if (arguments.update.encoding || !arguments.update.text_fields.empty())
    throw InvalidArgument(
        "--encoding and --text-field do not apply to a collection; pass them to gnomon index");
  DocumentFilter filter = arguments.make_document_filter();
  return {.k = arguments.k,
          .mode = parse_search_mode(arguments.mode.value_or("hybrid")),
          .where = std::move(filter.where),
          .under = std::move(filter.under),
          .diversity = arguments.mmr ? std::optional(Diversity{*arguments.mmr}) : std::nullopt,
          .max_per_document = arguments.max_per_document,
          .min_score = arguments.min_score,
          .include = std::move(filter.include),
          .exclude = std::move(filter.exclude)};
}

/// Loads the model meanwhile, if a search in `mode` needs it.
service::Freshness refresh_and_load_model(Collection& collection, SearchMode mode) {
  auto model_loading =
      std::async(mode == SearchMode::kKeyword ? std::launch::deferred : std::launch::async, [&] {
        if (mode != SearchMode::kKeyword) collection.embedder();
      });
  service::Freshness freshness = service::refresh_for_search(collection, mode, {});
  model_loading.get();
  return freshness;
}

void search_collection(const Arguments& arguments, const service::CollectionLocation& location) {
  QueryOptions options = make_query_options(arguments);
  TerminalProgressBar progress_bar;
  Collection collection(location.path, arguments.make_collection_options(progress_bar, 0, false));
  options.reranker = arguments.load_reranker(progress_bar, 0);
  const bool is_project = location.project_directory.has_value();
  const service::Freshness freshness =
      is_project ? refresh_and_load_model(collection, options.mode) : service::Freshness{};
  service::validate_path_filter(collection, options.under);
  const auto hits = service::search_with_selection(
      collection, arguments.query, options,
      {.omits_stale_hits = is_project, .has_distinct_files = arguments.output_format.lists_files});
  progress_bar.clear();
  const service::PathFormatter paths(location);
  print_hits(hits, arguments, &collection, paths);
  if (hits.empty() && is_terminal(stdout)) print_diagnostic("no hits");
  report_stale_files(hits, paths);
  for (const std::string& note : freshness.notes) print_diagnostic(note);
}

void search_paths(const Arguments& arguments) {
  const size_t text_bytes = count_bytes(arguments.paths);
  if (arguments.mode || arguments.mmr || arguments.where || !arguments.under.empty()) {
    throw InvalidArgument(
        "--mode, --mmr, --where and --under need one collection as the PATH, or no PATH; to search "
        "a part of an index, use --under PATH");
  }
  DocumentFilter filter = arguments.make_document_filter();
  TerminalProgressBar progress_bar;
  SkipReporter skip_reporter(progress_bar);
  const Embedder embedder = arguments.load_embedder(progress_bar, text_bytes, kDefaultSearchModel);
  FileSearchOptions options{.k = arguments.k,
                            .reranker = arguments.load_reranker(progress_bar, text_bytes),
                            .on_progress =
                                [&](size_t completed_count, size_t total_count) {
                                  progress_bar.update("embedding", completed_count, total_count,
                                                      "B");
                                },
                            .on_skip = std::ref(skip_reporter),
                            .text_fields = arguments.update.text_fields,
                            .encoding = arguments.update.encoding,
                            .max_per_document = arguments.max_per_document};
  options.min_score = arguments.min_score;
  options.include = std::move(filter.include);
  options.exclude = std::move(filter.exclude);
  const bool lists_files = arguments.output_format.lists_files;
  if (lists_files) {
    options.k = service::get_max_candidate_count(options.k, options.reranker.has_value());
    options.max_per_document = 1;
  }
  auto hits = search_files(embedder, arguments.query, arguments.paths, options);
  service::select_hits(hits, arguments.k, {.has_distinct_files = lists_files});
  skip_reporter.print_summary();
  print_hits(hits, arguments, nullptr, {});
}

}  // namespace

void run_search(const Arguments& arguments) {
  if (!arguments.vectors.empty()) return run_search_vectors(arguments);
  if (arguments.query.empty() && arguments.paths.empty())
    throw InvalidArgument("search requires QUERY, or --vectors and --queries; see --help");
  if (arguments.paths.empty())
    return search_collection(arguments, service::locate_collection(arguments.collection));
  if (arguments.paths.size() == 1 && Collection::is_at(arguments.paths[0]))
    return search_collection(arguments, {arguments.paths[0]});
  search_paths(arguments);
}

}  // namespace gnomon::cli
