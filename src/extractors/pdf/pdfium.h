#pragma once

#include <cstddef>

/// The part of PDFium's C API that gnomon calls. The packaged library has no headers.
namespace gnomon::extractors::pdfium {

struct Bookmark;
struct Destination;
struct Document;
struct Font;
struct Page;
struct PageObject;
struct TextPage;

struct LibraryConfig {
  int version = 2;
  /// Null-terminated. If it is null, the system's font directories are scanned.
  const char** font_directories = nullptr;
  void* v8_isolate = nullptr;
  unsigned v8_embedder_slot = 0;
};
struct FileAccess {
  unsigned long size;
  /// Returns 0 on failure.
  int (*read_block)(void* context, unsigned long offset, unsigned char* output, unsigned long size);
  void* context;
};
struct FileWriter {
  int version = 1;
  /// Returns 0 on failure.
  int (*write_block)(FileWriter* self, const void* data, unsigned long size);
};
struct Matrix {
  float a, b, c, d, e, f;
};
struct Rectangle {
  float left, top, right, bottom;
};

inline constexpr unsigned long kPasswordError = 4;
inline constexpr unsigned long kSecurityHandlerError = 5;
inline constexpr unsigned long kRemoveSecurity = 3;
inline constexpr int kTextObject = 1;
inline constexpr int kImageObject = 3;
inline constexpr int kFormObject = 5;
inline constexpr int kStrokeTextMode = 1;
inline constexpr int kFlattenSuccess = 1;
/// Replaces a hyphen at the end of a line.
inline constexpr char32_t kLineEndHyphen = 2;

extern "C" {
void FPDF_InitLibraryWithConfig(const LibraryConfig* config);
unsigned long FPDF_GetLastError();
Document* FPDF_LoadCustomDocument(FileAccess* file, const char* password);
void FPDF_CloseDocument(Document* document);
int FPDF_SaveAsCopy(Document* document, FileWriter* writer, unsigned long flags);
int FPDF_GetFormType(Document* document);
int FPDF_GetPageCount(Document* document);
/// Returns -1 if the document is not encrypted.
int FPDF_GetSecurityHandlerRevision(Document* document);

Page* FPDF_LoadPage(Document* document, int index);
void FPDF_ClosePage(Page* page);
int FPDF_GetPageBoundingBox(Page* page, Rectangle* box);
int FPDFPage_GetRotation(Page* page);
void FPDFPage_SetRotation(Page* page, int clockwise_quarter_turns);
int FPDFPage_GetAnnotCount(Page* page);
int FPDFPage_Flatten(Page* page, int flags);
/// Returns 0 if the page has no content stream.
int FPDFPage_TransFormWithClip(Page* page, const Matrix* matrix, const Rectangle* clip);
int FPDFPage_CountObjects(Page* page);
PageObject* FPDFPage_GetObject(Page* page, int index);
int FPDFPageObj_GetType(PageObject* object);
int FPDFPageObj_GetBounds(PageObject* object, float* left, float* bottom, float* right, float* top);
int FPDFPageObj_SetStrokeWidth(PageObject* object, float width);
int FPDFPageObj_TransformF(PageObject* object, const Matrix* matrix);
int FPDFTextObj_SetTextRenderMode(PageObject* text, int mode);
Font* FPDFTextObj_GetFont(PageObject* text);
int FPDFFont_GetIsEmbedded(Font* font);
int FPDFFormObj_CountObjects(PageObject* form);
PageObject* FPDFFormObj_GetObject(PageObject* form, unsigned long index);

TextPage* FPDFText_LoadPage(Page* page);
void FPDFText_ClosePage(TextPage* text);
int FPDFText_CountChars(TextPage* text);
unsigned FPDFText_GetUnicode(TextPage* text, int index);
int FPDFText_IsGenerated(TextPage* text, int index);
PageObject* FPDFText_GetTextObject(TextPage* text, int index);
double FPDFText_GetFontSize(TextPage* text, int index);
unsigned long FPDFText_GetFontInfo(TextPage* text, int index, void* name, unsigned long capacity,
                                   int* flags);
int FPDFText_GetMatrix(TextPage* text, int index, Matrix* matrix);
int FPDFText_GetCharOrigin(TextPage* text, int index, double* x, double* y);
int FPDFText_GetLooseCharBox(TextPage* text, int index, Rectangle* box);

Bookmark* FPDFBookmark_GetFirstChild(Document* document, Bookmark* parent);
Bookmark* FPDFBookmark_GetNextSibling(Document* document, Bookmark* bookmark);
unsigned long FPDFBookmark_GetTitle(Bookmark* bookmark, void* title, unsigned long capacity);
Destination* FPDFBookmark_GetDest(Document* document, Bookmark* bookmark);
int FPDFDest_GetDestPageIndex(Document* document, Destination* destination);
int FPDFDest_GetLocationInPage(Destination* destination, int* has_x, int* has_y, int* has_zoom,
                               float* x, float* y, float* zoom);
}

}  // namespace gnomon::extractors::pdfium
