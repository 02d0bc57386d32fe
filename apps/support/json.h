#pragma once

// JSON parsing (JsonDocument, Json) and serialization (JsonWriter).

#include "formats/json.h"         // IWYU pragma: export
#include "formats/json_writer.h"  // IWYU pragma: export
