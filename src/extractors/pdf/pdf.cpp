#include "extractors/pdf/pdf.h"

#include "extractors/omissions.h"
#include "extractors/pdf/paragraphs.h"
#include "extractors/pdf/reader.h"
#include "extractors/resource_limits.h"
#include "gnomon/error.h"

namespace gnomon::extractors {
namespace {

/// Whether the page has only images, or images fill it and its only text is a stamp in a margin.
bool is_scanned_page(const pdf::Page& page, const pdf::PageContent& content) {
  constexpr float kMinImageCoverage = 0.5F;
  constexpr float kStampMarginFraction = 0.07F;
  if (page.lines.empty()) return content.has_image;
  return content.image_coverage >= kMinImageCoverage &&
         std::ranges::all_of(page.lines, [&](const pdf::Line& line) {
           const pdf::Box box = pdf::TextFrame(line.style.direction).convert_box(page.bounds);
           return std::min(line.baseline - box.top, box.bottom - line.baseline) <
                  kStampMarginFraction * (box.bottom - box.top);
         });
}

}  // namespace

documents::StructuredText extract_pdf(std::string_view bytes) {
  pdf::Reader reader(bytes);
  std::vector<pdf::Page> pages(reader.get_page_count());
  bool has_image = false;
  bool has_corrupt_page = pages.empty();
  OmissionList omissions;
  for (size_t index = 0; index < pages.size(); ++index) {
    const std::optional<pdf::PageContent> content = reader.read_page(index);
    if (content) {
      pages[index] = {pdf::build_lines(content->glyphs), content->bounds};
      has_image |= content->has_image;
      grant_time_for_page();
    }
    if (!content || content->has_corrupt_stream) {
      has_corrupt_page = true;
      omissions.add_part("page", index + 1, "corrupt");
    } else if (content->lacks_content_stream) {
      omissions.add_part("page", index + 1, "blank or corrupt: no content stream");
    } else if (is_scanned_page(pages[index], *content)) {
      omissions.add_part("page", index + 1, "scanned: needs OCR");
    }
  }

  const pdf::TextStyle body = pdf::find_body_style(pages);
  pdf::remove_running_lines(pages, body);
  for (pdf::Page& page : pages) pdf::sort_in_reading_order(page.lines);
  pdf::mark_headings(pages, reader.read_outline(), body);
  documents::StructuredText document = pdf::build_blocks(pages, body);
  if (!document.text.empty()) return omissions.finish(std::move(document));
  if (has_image) throw FormatError("scanned: the PDF has images and no text; it needs OCR");
  if (has_corrupt_page) throw FormatError("corrupt PDF: its pages are missing or invalid");
  throw FormatError("no text: the PDF's pages are blank, or have only drawings");
}

}  // namespace gnomon::extractors
