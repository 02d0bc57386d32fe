#pragma once

#include <string_view>

#include "extractors/document_writer.h"

namespace gnomon::extractors {

/// Writes an XHTML content document of an EPUB, without its title, navigation and source lines.
void write_epub_chapter(std::string_view bytes, DocumentWriter& writer);

}  // namespace gnomon::extractors
