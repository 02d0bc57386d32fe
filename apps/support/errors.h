#pragma once

// Throwing an error with a formatted message, and parsing an enum value with an error that lists
// the valid names.

#include "core/enum_names.h"  // IWYU pragma: export
#include "core/errors.h"      // IWYU pragma: export
