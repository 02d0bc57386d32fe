#pragma once

#include <memory>

#include "documents/extractor.h"

namespace gnomon::documents {

/// Returns null unless `file` has a format that the worker process parses: PDF, Office, EPUB, HTML
/// or a notebook. Throws FormatError for a document format that is known to be unsupported.
std::unique_ptr<Extractor> create_worker_extractor(const SourceFile& file,
                                                   const ReadOptions& options);
/// Whether the file has a binary format, which ReadOptions::encoding does not affect.
bool is_binary_document(const std::filesystem::path& path);

}  // namespace gnomon::documents
