#include <fmt/ranges.h>

#include <algorithm>

#include "collection/highlights.h"
#include "collection/passage_length.h"
#include "collection/query.h"
#include "collection/side_files.h"
#include "collection/top_passages.h"
#include "core/errors.h"
#include "core/files.h"
#include "documents/document_reader.h"
#include "documents/path_globs.h"
#include "documents/prefetcher.h"
#include "documents/record_extractor.h"
#include "documents/splitter.h"
#include "gnomon/passages.h"

namespace gnomon {
namespace {

namespace fs = std::filesystem;
using documents::DocumentReader;
using documents::SourceFile;

/// Whether `globs` accept `path` relative to one of the directory arguments that contain it.
bool is_selected_by_globs(const documents::PathGlobs& globs,
                          std::span<const std::string> directory_prefixes, std::string_view path,
                          bool is_directory) {
  return std::ranges::any_of(directory_prefixes, [&](const std::string& prefix) {
    if (!path.starts_with(prefix)) return false;
    const std::string_view relative_path = path.substr(prefix.size());
    return is_directory ? globs.can_match_below(relative_path) : globs.matches(relative_path);
  });
}

std::vector<SourceFile> list_searchable_files(std::span<const fs::path> paths,
                                              const FileSearchOptions& options) {
  documents::TraversalOptions traversal{.is_excluded = collection::is_side_file_of_collection};
  if (options.on_skip) traversal.on_error = std::cref(options.on_skip);
  if (options.include.empty() && options.exclude.empty())
    return documents::list_files(paths, traversal).files;
  const documents::PathGlobs globs(options.include, options.exclude);
  std::vector<std::string> directory_prefixes;
  for (const fs::path& path : paths) {
    if (directory_exists(path)) directory_prefixes.push_back(path / "");
  }
  traversal.filter = [&](std::string_view path, bool is_directory) {
    return is_selected_by_globs(globs, directory_prefixes, path, is_directory)
               ? std::nullopt
               : std::optional(documents::SkipCause::kExcluded);
  };
  std::vector<SourceFile> files = documents::list_files(paths, traversal).files;
  if (directory_prefixes.empty())
    throw InvalidArgument(
        "include and exclude select among the files of a directory, but no path is one");
  return files;
}

size_t compute_total_size(std::span<const SourceFile> files) {
  size_t total_size = 0;
  for (const SourceFile& file : files) total_size += file.size;
  return total_size;
}

/// Ranks the passages that `Collection::index` would store for the same files. It needs no ids, so
/// it also ranks the records that `index` rejects.
class FileSearch {
 public:
  FileSearch(const Embedder& embedder, std::string_view query, const FileSearchOptions& options,
             size_t total_size)
      : embedder_(embedder),
        options_(options),
        term_counter_(analyzer_, query),
        top_passages_(embedder, query,
                      options.reranker ? std::max(options.k, collection::kMinRerankCandidateCount)
                                       : options.k,
                      options, total_size) {}

  /// `file` must outlive this object.
  void add_file(const SourceFile& file, const documents::ReadOptions& read_options,
                documents::Prefetcher& prefetcher) {
    DocumentReader reader(
        file, [&] { return prefetcher.take_extractor(file, read_options); }, options_.on_skip);
    size_t completed_size = completed_file_size_;
    const size_t passage_length = collection::select_passage_length(embedder_);
    while (const auto source = reader.read_document()) {
      for (Passage& passage : documents::split_document(source->document.text, source->structure,
                                                        embedder_, passage_length)) {
        if (source->line)
          passage.first_line = passage.last_line = documents::get_record_line(*source->line);
        completed_size += passage.text.size();
        term_counter_.add_passage(passage.text);
        top_passages_.add_passage(file.path, document_count_, std::move(passage), completed_size);
      }
      ++document_count_;
      completed_size = std::max(completed_size, completed_file_size_ + reader.get_consumed_size());
    }
    completed_file_size_ += file.size;
    if (reader.status() == DocumentReader::Status::kOk) {
      top_passages_.accept_file();
    } else {
      top_passages_.discard_file();
    }
  }

  std::vector<PassageHit> finish() {
    std::vector<PassageHit> hits = top_passages_.finish();
    const collection::Highlighter highlighter(analyzer_, term_counter_.compute_terms());
    for (PassageHit& hit : hits) hit.highlights = highlighter.find_highlights(hit.passage.text);
    return hits;
  }

 private:
  const Embedder& embedder_;
  const FileSearchOptions& options_;
  keywords::Analyzer analyzer_;
  collection::QueryTermCounter term_counter_;
  collection::TopPassages top_passages_;
  size_t document_count_ = 0;
  /// The total size in bytes of the files before the current one.
  size_t completed_file_size_ = 0;
};

}  // namespace

size_t count_bytes(const ListArgument<fs::path>& paths) {
  return compute_total_size(list_searchable_files(paths, {}));
}

std::vector<PassageHit> search_files(const Embedder& embedder, std::string_view query,
                                     const ListArgument<fs::path>& paths,
                                     const FileSearchOptions& options) {
  collection::validate_queries({&query, 1}, options.k, options.max_per_document, options.min_score);
  const std::vector<SourceFile> files = list_searchable_files(paths, options);
  const documents::ReadOptions read_options{.text_fields = options.text_fields,
                                            .accepts_any_line = options.text_fields.empty(),
                                            .encoding = options.encoding,
                                            .stop = options.stop};
  documents::validate_read_options(read_options, files);
  std::vector<documents::Prefetcher::Request> requests;
  requests.reserve(files.size());
  for (const SourceFile& file : files) requests.push_back({&file, read_options});
  documents::Prefetcher prefetcher(std::move(requests), embedder.runtime().threads);
  FileSearch file_search(embedder, query, options, compute_total_size(files));
  for (const SourceFile& file : files) file_search.add_file(file, read_options, prefetcher);
  std::vector<PassageHit> hits = file_search.finish();
  if (hits.empty()) {
    throw_error<InvalidArgument>(
        "no text was found in {}",
        fmt::join(std::vector<std::string>(paths.begin(), paths.end()), ", "));
  }
  if (options.reranker) {
    std::vector<PassageHit> reranked_hits;
    for (const size_t index :
         collection::rerank_hits(hits, query, *options.reranker, options.stop)) {
      if (reranked_hits.size() < options.k) reranked_hits.push_back(std::move(hits[index]));
    }
    hits = std::move(reranked_hits);
  }
  collection::apply_min_score(hits, options.min_score);
  return hits;
}

}  // namespace gnomon
