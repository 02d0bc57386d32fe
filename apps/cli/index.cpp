#include <fmt/ranges.h>

#include "cli/commands.h"
#include "cli/index_target.h"
#include "cli/interruption.h"
#include "cli/path_tracker.h"
#include "cli/skip_reporter.h"
#include "cli/terminal.h"
#include "gnomon/error.h"
#include "service/status_text.h"
#include "support/json.h"

namespace gnomon::cli {
namespace {

std::string format_report_json(const UpdateReport& report) {
  std::string output;
  JsonWriter writer(output, JsonWriter::Style::kSpaced);
  writer.begin_object();
  for (const auto& [name, field] : UpdateReport::kFields) writer.write_member(name, report.*field);
  writer.end_object();
  return output + '\n';
}

std::string format_report_text(const UpdateReport& report) {
  std::string output = fmt::format(
      "documents: {} added, {} changed, {} unchanged, {} removed; passages embedded: {}\n",
      report.added, report.changed, report.unchanged, report.removed, report.embedded_passages);
  std::vector<std::string> skipped_counts;
  for (const auto& [count, cause] : std::initializer_list<std::pair<size_t, const char*>>{
           {report.hidden, "hidden"},
           {report.ignored, "ignored or excluded"},
           {report.binary, "binary"},
           {report.unreadable, "unreadable"},
           {report.symlinks, "symlinks"},
           {report.private_keys, "private keys"}}) {
    if (count > 0) skipped_counts.push_back(fmt::format("{} {}", count, cause));
  }
  if (skipped_counts.empty()) return output;
  return fmt::format("{}skipped: {}\n", output, fmt::join(skipped_counts, ", "));
}

/// Returns the size of the input, which selects the device.
size_t estimate_input_size(const IndexTarget& target) {
  if (!target.paths.empty()) return count_bytes(target.paths);
  constexpr size_t kTypicalPassageSize = 500;
  return kTypicalPassageSize *
         Collection(target.collection_path, {.create = false}).count_pending_passages();
}

class IndexCommand {
 public:
  IndexCommand(const Arguments& arguments, const IndexTarget& target, std::stop_token stop)
      : arguments_(arguments),
        target_(target),
        stop_(std::move(stop)),
        collection_(target.collection_path,
                    arguments.make_collection_options(progress_bar_, estimate_input_size(target),
                                                      !target.paths.empty())) {}

  void run() {
    UpdateReport report = index_text();
    if (!target_.project_directory.empty() && !target_.paths.empty() &&
        target_.project_directory != std::filesystem::current_path())
      print_diagnostic("the index is in " + target_.collection_path.parent_path().native());
    if (const size_t pending_count = collection_.count_pending_passages(); pending_count > 0) {
      print_diagnostic("keyword search is ready; embedding " +
                       service::format_count(pending_count, "passage"));
    }
    // `watch` embeds between its updates, so that edits need not wait for all vectors.
    if (!arguments_.watch) {
      collection_.embed_pending(
          {.stop = stop_, .on_progress = make_progress_callback("embedding", "passages")}, &report);
    }
    progress_bar_.clear();
    write_stdout(arguments_.json ? format_report_json(report) : format_report_text(report));
    flush_stdout();
    if (arguments_.watch) watch_across_moves();
  }

 private:
  Progress make_progress_callback(const char* label, const char* unit) {
    return [=, this](size_t completed_count, size_t total_count) {
      progress_bar_.update(label, completed_count, total_count, unit);
    };
  }

  UpdateReport index_text() {
    UpdateOptions options = arguments_.update;
    options.stop = stop_;
    options.on_progress = make_progress_callback("indexing", "B");
    options.on_skip = std::ref(skip_reporter_);
    options.defer_embedding = true;
    const UpdateReport report = target_.paths.empty() ? collection_.index_sources(options)
                                                      : collection_.index(target_.paths, options);
    skip_reporter_.print_summary();
    return report;
  }

  /// Reopens the collection whenever its directory, or an ancestor, is renamed.
  void watch_across_moves() {
    PathTracker tracker(target_.collection_path);
    print_diagnostic("watching for changes; press Ctrl-C to stop");
    for (;;) {
      try {
        return watch_sources();
      } catch (const FileError&) {
        if (!tracker.update_path()) throw;
      }
      collection_.close();
      collection_ = Collection(tracker.get_path(),
                               arguments_.make_collection_options(progress_bar_, 0, false));
      print_diagnostic("the collection has moved to " + tracker.get_path().native());
    }
  }

  void watch_sources() {
    const UpdateOptions options{.stop = stop_,
                                .on_progress = make_progress_callback("embedding", "passages"),
                                .on_skip = std::ref(skip_reporter_),
                                .allow_empty = arguments_.update.allow_empty};
    collection_.watch(options, [&](const UpdateReport& report) {
      skip_reporter_.print_summary();
      if (report.added + report.changed + report.removed == 0) return;
      write_stdout(arguments_.json ? format_report_json(report)
                                   : fmt::format("documents: {} added, {} changed, {} removed\n",
                                                 report.added, report.changed, report.removed));
      flush_stdout();
    });
  }

  const Arguments& arguments_;
  const IndexTarget& target_;
  std::stop_token stop_;
  TerminalProgressBar progress_bar_;
  SkipReporter skip_reporter_{progress_bar_};
  Collection collection_;
};

}  // namespace

void run_index(const Arguments& arguments) {
  const Interruption interruption;
  const IndexTarget target = prepare_index_target(arguments);
  std::error_code ignored_error;
  const bool is_new = !std::filesystem::exists(target.collection_path, ignored_error);
  try {
    IndexCommand(arguments, target, interruption.get_token()).run();
  } catch (const std::exception& error) {
    if (is_new) remove_empty_target(target);
    if (dynamic_cast<const Cancelled*>(&error) != nullptr)
      print_diagnostic("interrupted; run the same command again to resume");
    throw;
  }
}

}  // namespace gnomon::cli
