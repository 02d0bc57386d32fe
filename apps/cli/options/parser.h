#pragma once

namespace gnomon::cli {

/// Parses the arguments and runs the command. Returns the exit status, or throws the command's
/// error.
int run_command_line(int argc, char** argv);

}  // namespace gnomon::cli
