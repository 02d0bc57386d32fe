#pragma once

#include <span>

#include "documents/structure.h"
#include "extractors/pdf/layout.h"

namespace gnomon::extractors::pdf {

/// Groups lines that are in reading order into headings, paragraphs and code blocks. A block never
/// spans pages.
documents::StructuredText build_blocks(std::span<Page> pages, const TextStyle& body);

}  // namespace gnomon::extractors::pdf
