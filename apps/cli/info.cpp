#include <fmt/format.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "gnomon/version.h"
#include "support/text.h"

namespace gnomon::cli {

void run_info(const Arguments& arguments) {
  std::string output;
  const auto append_line = [&](std::string_view name, const auto& value) {
    output += fmt::format("{:<17}{}\n", name, value);
  };
  append_line("version", kVersion);
  append_line("instruction set", instruction_set());
  append_line("threads", arguments.thread_count > 0 ? arguments.thread_count : default_threads());
  append_line("device", Device::parse(arguments.device).resolve().name());
  for (const auto& [device, name, memory_bytes] : list_gpus())
    append_line(device.name(), fmt::format("{}, {} MiB", name, memory_bytes >> 20));
  if (arguments.has_model_option) {
    TerminalProgressBar progress_bar;
    const Embedder embedder = arguments.load_embedder(progress_bar, SIZE_MAX);
    append_line("model", escape_for_terminal(arguments.model));
    const Runtime& runtime = embedder.runtime();
    append_line("engine", fmt::format("{}: {}", name_of(runtime.engine),
                                      escape_for_terminal(runtime.reason)));
    append_line("runs on", runtime.device.name());
    append_line("precision", name_of(runtime.precision));
    append_line("dimension", embedder.dimension());
    append_line("max length",
                embedder.max_length() == kNoLimit ? "none" : std::to_string(embedder.max_length()));
    append_line("similarity", escape_for_terminal(embedder.similarity()));
    if (embedder.tokenizer() != nullptr)
      append_line("vocabulary", embedder.tokenizer()->vocabulary_size());
  }
  write_stdout(output);
  flush_stdout();
}

}  // namespace gnomon::cli
