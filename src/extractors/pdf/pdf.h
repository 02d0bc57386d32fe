#pragma once

#include <string_view>

#include "documents/structure.h"

namespace gnomon::extractors {

/// Throws FormatError if the PDF is encrypted, corrupt, scanned or has no text. Not thread-safe.
documents::StructuredText extract_pdf(std::string_view bytes);

}  // namespace gnomon::extractors
