#include <csignal>
#include <exception>
#include <new>

#include "cli/options/parser.h"
#include "cli/terminal.h"
#include "gnomon/error.h"
#include "service/signal_handler.h"

namespace {

/// Terminates the process by `signal_number`, so that a shell sees the cause.
void raise_default_signal(int signal_number) {
  std::signal(signal_number, SIG_DFL);
  std::raise(signal_number);
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only print_diagnostic can throw.
int main(int argc, char** argv) {
  // A closed pipe must unwind the stack, which closes the collection and removes its side files.
  std::signal(SIGPIPE, SIG_IGN);
  try {
    return gnomon::cli::run_command_line(argc, argv);
  } catch (const std::bad_alloc&) {
    gnomon::cli::print_diagnostic("out of memory");
  } catch (const gnomon::Cancelled&) {
    raise_default_signal(gnomon::service::SignalHandler::get_received_signal());
  } catch (const gnomon::FileError& error) {
    if (error.code() == std::errc::broken_pipe) raise_default_signal(SIGPIPE);
    gnomon::cli::print_diagnostic(error.what());
  } catch (const std::exception& error) {
    gnomon::cli::print_diagnostic(error.what());
  }
  return 1;
}
