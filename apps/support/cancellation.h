#pragma once

// The thread-local hook that long-running library calls poll, so that Ctrl-C can interrupt them.

#include "core/cancellation.h"  // IWYU pragma: export
