#include "cli/options/parser.h"

#include "cli/options/command_options.h"
#include "cli/terminal.h"
#include "gnomon/version.h"

namespace gnomon::cli {

int run_command_line(int argc, char** argv) {
  instruction_set();  // Rejects an invalid GNOMON_MAX_CPU_ISA for every command.
  Arguments arguments;
  CLI::App app("Tokens, sentence embeddings and exact nearest neighbours.", "gnomon");
  app.set_version_flag("--version", std::string(kVersion));
  app.require_subcommand(0, 1);
  add_search_command(app, arguments);
  add_collection_commands(app, arguments);
  add_server_commands(app, arguments);
  add_text_commands(app, arguments);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& early_exit) {
    return app.exit(early_exit);
  } catch (const CLI::ParseError& error) {
    // Some CLI11 messages start with the program name, which print_diagnostic also adds.
    const std::string name_prefix = app.get_name() + ": ";
    std::string message = error.what();
    if (message.starts_with(name_prefix)) message.erase(0, name_prefix.size());
    print_diagnostic(message + "; see --help");
    return 2;
  }
  if (!app.get_subcommands().empty()) return 0;
  std::fputs(app.help().c_str(), stderr);
  return 2;
}

}  // namespace gnomon::cli
