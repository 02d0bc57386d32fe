#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "documents/worker_protocol.h"

namespace gnomon::extractors {

/// Calls the parser of `format`. Throws a FormatError that gives the cause and no file name.
documents::StructuredText extract_format(documents::DocumentFormat format, std::string_view bytes,
                                         const std::optional<std::string>& encoding);

}  // namespace gnomon::extractors
