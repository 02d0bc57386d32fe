#include "extractors/pdf/reader.h"

#include <simdutf.h>

#include <unordered_set>

#include "core/function_ref.h"
#include "gnomon/error.h"

namespace gnomon::extractors::pdf {
namespace {

void initialize_pdfium() {
  [[maybe_unused]] static const bool is_initialized = [] {
    // Without system fonts, the text does not depend on the machine.
    static const char* font_directories[] = {nullptr};
    const pdfium::LibraryConfig config{.font_directories = font_directories};
    FPDF_InitLibraryWithConfig(&config);
    return true;
  }();
}

/// Calls `visit` for `object`, or for the objects inside a form. PDFium limits their depth.
void visit_objects(pdfium::PageObject* object, FunctionRef<void(pdfium::PageObject*)> visit) {
  if (FPDFPageObj_GetType(object) != pdfium::kFormObject) return visit(object);
  for (int i = 0; i < FPDFFormObj_CountObjects(object); ++i)
    visit_objects(FPDFFormObj_GetObject(object, i), visit);
}

constexpr pdfium::Matrix kIdentityMatrix{1, 0, 0, 1, 0, 0};

pdfium::Rectangle get_object_bounds(pdfium::PageObject* object) {
  pdfium::Rectangle box{};
  FPDFPageObj_GetBounds(object, &box.left, &box.bottom, &box.right, &box.top);
  return box;
}

float compute_area(const pdfium::Rectangle& box) {
  return std::abs((box.right - box.left) * (box.top - box.bottom));
}

/// PDFium omits a text object of zero width, which a glyph has if its font is not embedded and has
/// no substitute, as is common in Chinese and Japanese. A stroke gives it a width.
void widen_undrawable_text(pdfium::PageObject* text) {
  const pdfium::Rectangle box = get_object_bounds(text);
  if (box.right - box.left > 0.1F || FPDFFont_GetIsEmbedded(FPDFTextObj_GetFont(text)) != 0) return;
  FPDFTextObj_SetTextRenderMode(text, pdfium::kStrokeTextMode);
  FPDFPageObj_SetStrokeWidth(text, 1);
  FPDFPageObj_TransformF(text, &kIdentityMatrix);
}

/// Returns the page rotation, in quarter turns, at which most of `glyphs` run from left to right.
int find_upright_rotation(std::span<const Glyph> glyphs) {
  std::array<size_t, 4> counts = {};
  for (const Glyph& glyph : glyphs) ++counts[(glyph.style.direction + 45) / 90 % 4];
  return static_cast<int>(std::ranges::max_element(counts) - counts.begin());
}

std::u32string read_bookmark_title(pdfium::Bookmark* bookmark) {
  std::u16string utf16(FPDFBookmark_GetTitle(bookmark, nullptr, 0) / 2, u'\0');
  FPDFBookmark_GetTitle(bookmark, utf16.data(), utf16.size() * 2);
  std::u32string title(utf16.size(), U'\0');
  title.resize(simdutf::convert_utf16le_to_utf32(utf16.data(), utf16.size(), title.data()));
  std::ranges::replace_if(title, [](char32_t code) { return code < ' '; }, U' ');
  return title;
}

/// Returns the PDF file of `document` without encryption. Its streams keep their filters.
std::string write_decrypted_copy(pdfium::Document* document, size_t file_size) {
  struct StringWriter : pdfium::FileWriter {
    std::string bytes;
  } writer{};
  writer.bytes.reserve(file_size + file_size / 8);
  writer.write_block = [](pdfium::FileWriter* self, const void* data, unsigned long size) {
    static_cast<StringWriter*>(self)->bytes.append(static_cast<const char*>(data), size);
    return 1;
  };
  if (FPDF_SaveAsCopy(document, &writer, pdfium::kRemoveSecurity) == 0)
    throw FormatError("corrupt PDF: its objects cannot be decrypted");
  return std::move(writer.bytes);
}

}  // namespace

Reader::Reader(std::string_view bytes) {
  initialize_pdfium();
  load_document(bytes);
  // Streams can be verified only in plaintext.
  if (FPDF_GetSecurityHandlerRevision(document_.get()) >= 0) {
    decrypted_bytes_ = write_decrypted_copy(document_.get(), bytes.size());
    load_document(decrypted_bytes_);
  }
  source_->enable_verification();
}

void Reader::load_document(std::string_view bytes) {
  document_.reset();
  source_ = std::make_unique<FileSource>(bytes);
  document_.reset(pdfium::FPDF_LoadCustomDocument(source_->get_file_access(), nullptr));
  if (document_) return;
  const unsigned long error = pdfium::FPDF_GetLastError();
  if (error == pdfium::kPasswordError) throw FormatError("encrypted: the PDF needs a password");
  if (error == pdfium::kSecurityHandlerError)
    throw FormatError("encrypted: the PDF has an unsupported security handler");
  constexpr size_t kMaxHeaderOffset = 1024;
  if (bytes.substr(0, kMaxHeaderOffset).find("%PDF-") == bytes.npos)
    throw FormatError("corrupt PDF: the file has no %PDF header");
  throw FormatError("corrupt PDF: its cross-reference table or page tree is invalid or truncated");
}

size_t Reader::get_page_count() const { return std::max(FPDF_GetPageCount(document_.get()), 0); }

Reader::Handle<pdfium::Page> Reader::load_page(int index) const {
  Handle<pdfium::Page> page(FPDF_LoadPage(document_.get(), index));
  // Flattening moves the values of form fields into the page's content.
  if (page && FPDF_GetFormType(document_.get()) != 0 && FPDFPage_GetAnnotCount(page.get()) > 0 &&
      FPDFPage_Flatten(page.get(), 0) == pdfium::kFlattenSuccess)
    page.reset(FPDF_LoadPage(document_.get(), index));
  return page;
}

std::optional<PageContent> Reader::read_page(size_t index) {
  Handle<pdfium::Page>& page = recent_pages_[index % recent_pages_.size()];
  page = load_page(static_cast<int>(index));
  const bool has_corrupt_stream = source_->take_corruption_flag();
  if (!page) return std::nullopt;
  pdfium::Rectangle bounds{};
  FPDF_GetPageBoundingBox(page.get(), &bounds);
  PageContent content{{}, {bounds.left, bounds.right, bounds.top, bounds.bottom}};
  const int object_count = FPDFPage_CountObjects(page.get());
  content.has_corrupt_stream = has_corrupt_stream;
  content.lacks_content_stream =
      object_count == 0 && FPDFPage_TransFormWithClip(page.get(), &kIdentityMatrix, nullptr) == 0;
  for (int i = 0; i < object_count; ++i) {
    pdfium::PageObject* const root = FPDFPage_GetObject(page.get(), i);
    bool has_image = false;
    visit_objects(root, [&](pdfium::PageObject* object) {
      const int type = FPDFPageObj_GetType(object);
      has_image |= type == pdfium::kImageObject;
      if (type == pdfium::kTextObject) widen_undrawable_text(object);
    });
    if (!has_image) continue;
    content.has_image = true;
    content.image_coverage += compute_area(get_object_bounds(root)) / compute_area(bounds);
  }
  const auto load_glyphs = [&] {
    return read_glyphs(Handle<pdfium::TextPage>(FPDFText_LoadPage(page.get())).get());
  };
  content.glyphs = load_glyphs();
  // PDFium sorts text objects from left to right as displayed, which can reverse sideways lines.
  const int rotation = find_upright_rotation(content.glyphs);
  if (rotation != FPDFPage_GetRotation(page.get())) {
    FPDFPage_SetRotation(page.get(), rotation);
    content.glyphs = load_glyphs();
  }
  // The text layer loads the Unicode mappings of the fonts.
  content.has_corrupt_stream |= source_->take_corruption_flag();
  return content;
}

std::vector<OutlineEntry> Reader::read_outline() const {
  pdfium::Document* document = document_.get();
  std::vector<OutlineEntry> outline;
  // An outline can have cycles.
  std::unordered_set<pdfium::Bookmark*> visited;
  std::vector<std::pair<pdfium::Bookmark*, size_t>> stack = {
      {FPDFBookmark_GetFirstChild(document, nullptr), 1}};
  while (!stack.empty()) {
    const auto [bookmark, level] = stack.back();
    stack.pop_back();
    if (bookmark == nullptr || !visited.insert(bookmark).second) continue;
    stack.emplace_back(FPDFBookmark_GetNextSibling(document, bookmark), level);
    stack.emplace_back(FPDFBookmark_GetFirstChild(document, bookmark), level + 1);

    pdfium::Destination* destination = FPDFBookmark_GetDest(document, bookmark);
    const int page_index = FPDFDest_GetDestPageIndex(document, destination);
    if (page_index < 0 || static_cast<size_t>(page_index) >= get_page_count()) continue;
    int has_x = 0, has_y = 0, has_zoom = 0;
    float x = 0, y = 0, zoom = 0;
    FPDFDest_GetLocationInPage(destination, &has_x, &has_y, &has_zoom, &x, &y, &zoom);
    outline.push_back({{level, read_bookmark_title(bookmark)},
                       static_cast<size_t>(page_index),
                       has_y != 0 ? std::optional(y) : std::nullopt});
  }
  return outline;
}

}  // namespace gnomon::extractors::pdf
