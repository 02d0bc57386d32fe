#pragma once

#include <string_view>
#include <utility>

#include "extractors/pdf/pdfium.h"

namespace gnomon::extractors::pdf {

/// Passes a file in memory to PDFium, and observes its reads. PDFium reports neither progress nor a
/// stream that fails to decode, but it loads each stream with one read, on first use.
class FileSource {
 public:
  /// `bytes` must outlive this object, which must outlive the PDFium document.
  explicit FileSource(std::string_view bytes);
  FileSource(const FileSource&) = delete;

  pdfium::FileAccess* get_file_access() { return &file_access_; }
  /// Verifies the streams of later reads. It must not be called for an encrypted file.
  void enable_verification() { verifies_streams_ = true; }
  /// Whether a corrupt stream was read since the previous call.
  bool take_corruption_flag() { return std::exchange(has_read_corrupt_stream_, false); }

 private:
  bool read_block(size_t offset, unsigned char* output, size_t size);

  std::string_view bytes_;
  pdfium::FileAccess file_access_;
  /// The bytes that may still count as progress.
  size_t remaining_progress_size_;
  bool verifies_streams_ = false;
  bool has_read_corrupt_stream_ = false;
};

}  // namespace gnomon::extractors::pdf
