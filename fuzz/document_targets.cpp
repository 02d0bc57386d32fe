#include "document_targets.h"

#include <zip.h>

#include <algorithm>
#include <cstdlib>

#include "extractors/formats.h"
#include "gnomon/error.h"

namespace gnomon {
namespace {

std::string_view consume_field(std::string_view& input) {
  const std::string_view field = input.substr(0, input.find('\0'));
  input.remove_prefix(std::min(field.size() + 1, input.size()));
  return field;
}

std::string create_zip(std::string_view input) {
  zip_source_t* output = zip_source_buffer_create(nullptr, 0, 0, nullptr);
  zip_t* archive = zip_open_from_source(output, ZIP_TRUNCATE, nullptr);
  zip_source_keep(output);
  while (!input.empty()) {
    const std::string path(consume_field(input));
    const std::string_view content = consume_field(input);
    zip_source_t* source = zip_source_buffer(archive, content.data(), content.size(), 0);
    const int64_t index = zip_file_add(archive, path.c_str(), source, 0);
    if (index < 0) {
      zip_source_free(source);
    } else {
      zip_set_file_compression(archive, index, ZIP_CM_STORE, 0);
    }
  }
  if (zip_close(archive) != 0) zip_discard(archive);
  std::string bytes;
  if (zip_source_open(output) == 0) {
    char buffer[4096];
    for (int64_t size = 0; (size = zip_source_read(output, buffer, sizeof buffer)) > 0;)
      bytes.append(buffer, size);
    zip_source_close(output);
  }
  zip_source_free(output);
  return bytes;
}

}  // namespace

void fuzz_document(documents::DocumentFormat format, std::string_view input) {
  using documents::DocumentFormat;
  const bool is_archive = format != DocumentFormat::kPdf && format != DocumentFormat::kHtml &&
                          format != DocumentFormat::kNotebook;
  const documents::StructuredText document =
      extractors::extract_format(format, is_archive ? create_zip(input) : input, std::nullopt);
  try {
    // This checks the invariants of StructuredText.
    documents::deserialize_text(documents::serialize_text(document));
  } catch (const Error&) {
    std::abort();
  }
}

}  // namespace gnomon
