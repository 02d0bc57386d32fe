#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "extractors/pdf/file_source.h"
#include "extractors/pdf/layout.h"
#include "extractors/pdf/pdfium.h"

namespace gnomon::extractors::pdf {

struct PageContent {
  /// In content stream order, without spaces.
  std::vector<Glyph> glyphs;
  Box bounds;
  /// The total area of the images' bounding boxes, as a fraction of the page's area.
  float image_coverage = 0;
  bool has_image = false;
  /// If set, `glyphs` may be incomplete.
  bool has_corrupt_stream = false;
  /// The page is either blank, or refers to an object that is lost.
  bool lacks_content_stream = false;
};

/// A PDF that is open in PDFium, which only one thread of a process may use.
class Reader {
 public:
  /// `bytes` must outlive the reader. Throws FormatError if the file is encrypted or corrupt.
  explicit Reader(std::string_view bytes);

  size_t get_page_count() const;
  /// Returns nullopt if the page object is missing or invalid.
  std::optional<PageContent> read_page(size_t index);
  /// In outline order. An entry that leads to no page is omitted.
  std::vector<OutlineEntry> read_outline() const;

 private:
  struct Closer {
    void operator()(pdfium::Document* document) const { FPDF_CloseDocument(document); }
    void operator()(pdfium::Page* page) const { FPDF_ClosePage(page); }
    void operator()(pdfium::TextPage* text) const { FPDFText_ClosePage(text); }
  };
  template <class T>
  using Handle = std::unique_ptr<T, Closer>;

  void load_document(std::string_view bytes);
  Handle<pdfium::Page> load_page(int index) const;

  /// Empty unless the file is encrypted.
  std::string decrypted_bytes_;
  std::unique_ptr<FileSource> source_;
  Handle<pdfium::Document> document_;
  /// PDFium frees a font with the last open page that uses it, and would parse it again.
  std::array<Handle<pdfium::Page>, 4> recent_pages_;
};

/// Returns the glyphs of a page's text layer.
std::vector<Glyph> read_glyphs(pdfium::TextPage* text);

}  // namespace gnomon::extractors::pdf
