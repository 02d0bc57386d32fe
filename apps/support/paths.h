#pragma once

// Testing whether a path lies in a directory.

#include "core/paths.h"  // IWYU pragma: export
