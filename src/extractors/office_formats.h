#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "documents/structure.h"

/// Each function returns the visible text of the file whose content is `bytes`. It throws a
/// FormatError that states the cause, without a file name.
namespace gnomon::extractors {

documents::StructuredText extract_docx(std::string_view bytes);
documents::StructuredText extract_pptx(std::string_view bytes);
documents::StructuredText extract_xlsx(std::string_view bytes);
/// Also reads the other OpenDocument types, ODS and ODP.
documents::StructuredText extract_odt(std::string_view bytes);
documents::StructuredText extract_epub(std::string_view bytes);
documents::StructuredText extract_notebook(std::string_view bytes);
/// `encoding` applies if the page has no byte order mark and declares no charset.
documents::StructuredText extract_html(std::string_view bytes,
                                       const std::optional<std::string>& encoding);

}  // namespace gnomon::extractors
