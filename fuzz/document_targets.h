#pragma once

#include <string_view>

#include "documents/worker_protocol.h"

namespace gnomon {

/// For a ZIP-based format, `input` is "path\0content\0path\0content...", so that mutations reach
/// the XML instead of failing a CRC check.
void fuzz_document(documents::DocumentFormat format, std::string_view input);

template <documents::DocumentFormat kFormat>
void fuzz_document(std::string_view input) {
  fuzz_document(kFormat, input);
}

}  // namespace gnomon
