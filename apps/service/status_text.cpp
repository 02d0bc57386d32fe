#include "service/status_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "support/text.h"

namespace gnomon::service {
namespace {

constexpr size_t kMaxListedSourceCount = 10;
/// Up to this many skipped files are all listed. Beyond it, each cause has a few examples.
constexpr size_t kMaxListedFileCount = 30;
constexpr size_t kExampleCountPerCause = 3;

std::string format_skipped_files(std::span<const SkippedFile> files, const PathFormatter& paths,
                                 bool lists_all) {
  std::map<std::string_view, std::vector<const SkippedFile*>> files_by_cause;
  for (const SkippedFile& file : files)
    files_by_cause[std::string_view(file.cause).substr(0, file.cause.find(':'))].push_back(&file);
  const size_t max_count =
      lists_all || files.size() <= kMaxListedFileCount ? SIZE_MAX : kExampleCountPerCause;
  std::string output;
  for (const auto& [cause, group] : files_by_cause) {
    for (const SkippedFile* file : std::span(group).first(std::min(group.size(), max_count))) {
      output += fmt::format("  {}: {}\n", escape_for_terminal(paths.format_path(file->path)),
                            escape_for_terminal(file->cause));
    }
    if (group.size() > max_count) {
      output += fmt::format("  ({} more: {}; see `gnomon status --all`)\n",
                            group.size() - max_count, escape_for_terminal(cause));
    }
  }
  return output;
}

}  // namespace

std::string format_count(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string format_vector_progress(size_t passage_count, size_t pending_passage_count) {
  const size_t embedded_count = passage_count - std::min(passage_count, pending_passage_count);
  return fmt::format("{} of {} ({}%)", embedded_count, format_count(passage_count, "passage"),
                     passage_count == 0 ? 100 : 100 * embedded_count / passage_count);
}

std::string format_status(const Collection& collection, const CollectionLocation& location,
                          const PathFormatter& paths, bool lists_all) {
  const CollectionStatus status = collection.get_status();
  const std::vector<SkippedFile> skipped_files = collection.list_skipped_files();
  std::string output;
  const auto append_line = [&](std::string_view name, std::string_view value) {
    output += fmt::format("{:<12}{}\n", name, escape_for_terminal(value));
  };
  append_line("collection", paths.format_path(location.path));
  append_line("model", status.model.value_or("none"));
  const size_t source_count =
      std::min(status.sources.size(), lists_all ? SIZE_MAX : kMaxListedSourceCount);
  for (size_t i = 0; i < source_count; ++i)
    append_line(i == 0 ? "sources" : "", paths.format_path(status.sources[i]));
  if (source_count < status.sources.size()) {
    append_line("", fmt::format("({} more; see `gnomon status --all`)",
                                status.sources.size() - source_count));
  }
  append_line("files", std::to_string(status.file_count));
  append_line("documents", std::to_string(status.document_count));
  append_line("passages", std::to_string(status.passage_count));
  append_line("vectors",
              format_vector_progress(status.passage_count, status.pending_passage_count) +
                  (status.pending_passage_count > 0 ? "; `gnomon index` embeds the others" : ""));
  append_line("skipped", std::to_string(skipped_files.size()));
  return output + format_skipped_files(skipped_files, paths, lists_all);
}

}  // namespace gnomon::service
