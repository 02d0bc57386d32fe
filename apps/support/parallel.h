#pragma once

// Parallel loops on the library's thread pool, resolution of a thread count of 0, and FunctionRef.

#include "core/function_ref.h"  // IWYU pragma: export
#include "core/parallel.h"      // IWYU pragma: export
