#pragma once

#include "mcp/tools.h"

namespace gnomon::mcp {

/// Answers newline-delimited messages from standard input on standard output. At the end of the
/// input, it completes the pending requests and returns.
void serve_stdio(Tools& tools);

}  // namespace gnomon::mcp
