#pragma once

// Escaping of control characters for terminal output, and base64 encoding of the bytes of an array.

#include "core/bytes.h"    // IWYU pragma: export
#include "formats/text.h"  // IWYU pragma: export
