#include <fmt/format.h>

#include <ranges>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "gnomon/documents.h"
#include "support/text.h"

namespace gnomon::cli {

void run_extract(const Arguments& arguments) {
  std::optional<BlockKind> previous_kind;
  ExtractOptions options{arguments.update.text_fields, arguments.update.encoding};
  options.on_skip = [](const std::filesystem::path& /*path*/, const std::exception& error) {
    print_diagnostic(fmt::format("skipped: {}", error.what()));
  };
  for (const Block& block : extract(arguments.input, options)) {
    if (arguments.json) {
      write_stdout(to_json(block) + '\n');
      continue;
    }
    if (previous_kind && (block.kind != BlockKind::kTableRow || previous_kind != block.kind))
      write_stdout("\n");
    previous_kind = block.kind;
    for (const auto line : std::views::split(block.text, '\n'))
      write_stdout(escape_for_terminal({line.begin(), line.end()}) + '\n');
  }
  flush_stdout();
}

}  // namespace gnomon::cli
