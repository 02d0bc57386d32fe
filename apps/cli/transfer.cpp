// The commands `export` and `copy`.

#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/interruption.h"
#include "cli/terminal.h"
#include "service/status_text.h"
#include "support/errors.h"

namespace gnomon::cli {
namespace {

struct Transfer {
  std::filesystem::path collection;
  /// Empty if no output was specified.
  std::filesystem::path output;
};

/// Assigns the positional arguments to whichever of --collection and --output is missing. A single
/// one for both is the output if `is_output` returns true for it.
Transfer parse_transfer(const Arguments& arguments,
                        bool (*is_output)(const std::filesystem::path&)) {
  Transfer transfer{arguments.collection, arguments.output};
  std::span paths(arguments.paths);
  if (transfer.collection.empty() && !paths.empty() &&
      (paths.size() > 1 || !transfer.output.empty() || !is_output(paths[0]))) {
    transfer.collection = paths[0];
    paths = paths.subspan(1);
  }
  if (transfer.output.empty() && !paths.empty()) {
    transfer.output = paths[0];
    paths = paths.subspan(1);
  }
  if (!paths.empty())
    throw_error<InvalidArgument>("unexpected argument {}; see --help", paths[0].native());
  transfer.collection = service::locate_whole_collection(transfer.collection).path;
  return transfer;
}

}  // namespace

void run_export(const Arguments& arguments) {
  const auto [path, output] = parse_transfer(arguments, is_json_lines);
  if (arguments.output.empty() && arguments.paths.size() == 1 && exists(output)) {
    throw_error<InvalidArgument>("{0} already exists; to replace it, specify -o {0}",
                                 output.native());
  }
  const Collection collection(path, {.create = false});
  if (output.empty() || output == "-") {
    collection.stream_records(write_stdout);
  } else {
    const Interruption interruption;
    write_stdout(fmt::format("exported {}\n",
                             service::format_count(collection.export_records(output), "document")));
  }
  flush_stdout();
}

void run_copy(const Arguments& arguments) {
  const auto [path, output] = parse_transfer(
      arguments, [](const std::filesystem::path& argument) { return !exists(argument); });
  if (output.empty())
    throw InvalidArgument("copy requires the path of a file that does not exist yet; see --help");
  const Interruption interruption;
  TerminalProgressBar progress_bar;
  CollectionOptions options = arguments.make_collection_options(
      progress_bar, arguments.has_model_option ? SIZE_MAX : 0, false);
  // The model options describe the copy.
  const CollectionModel model = std::exchange(options.model, {});
  const Collection collection(path, options);
  collection.copy(output, arguments.has_model_option ? std::optional(model) : std::nullopt,
                  {.stop = interruption.get_token(),
                   .on_progress = [&](size_t completed_count, size_t total_count) {
                     progress_bar.update("embedding", completed_count, total_count, "documents");
                   }});
  progress_bar.clear();
  write_stdout(fmt::format("copied {}\n", service::format_count(collection.size(), "document")));
  flush_stdout();
}

}  // namespace gnomon::cli
