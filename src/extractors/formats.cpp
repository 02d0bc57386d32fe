#include "extractors/formats.h"

#include "extractors/office_formats.h"
#include "extractors/pdf/pdf.h"
#include "gnomon/error.h"

namespace gnomon::extractors {
namespace {

/// Office stores an encrypted document as the stream EncryptedPackage of a compound file.
void reject_compound_file(std::string_view bytes) {
  using std::string_view_literals::operator""sv;
  if (!bytes.starts_with(documents::kOleSignature)) return;
  if (bytes.find("E\0n\0c\0r\0y\0p\0t\0e\0d\0P\0a\0c\0k\0a\0g\0e\0"sv) != bytes.npos)
    throw FormatError("encrypted: the document needs a password");
  throw FormatError("unsupported format: the content is a legacy Office file (.doc, .xls or .ppt)");
}

}  // namespace

documents::StructuredText extract_format(documents::DocumentFormat format, std::string_view bytes,
                                         const std::optional<std::string>& encoding) {
  if (bytes.empty() && format != documents::DocumentFormat::kHtml)
    throw FormatError("the file is empty");
  reject_compound_file(bytes);
  switch (format) {
    case documents::DocumentFormat::kDocx:
      return extract_docx(bytes);
    case documents::DocumentFormat::kPptx:
      return extract_pptx(bytes);
    case documents::DocumentFormat::kXlsx:
      return extract_xlsx(bytes);
    case documents::DocumentFormat::kOdt:
      return extract_odt(bytes);
    case documents::DocumentFormat::kEpub:
      return extract_epub(bytes);
    case documents::DocumentFormat::kHtml:
      return extract_html(bytes, encoding);
    case documents::DocumentFormat::kNotebook:
      return extract_notebook(bytes);
    case documents::DocumentFormat::kPdf:
      return extract_pdf(bytes);
  }
  throw FormatError("unsupported format");
}

}  // namespace gnomon::extractors
