#include "documents/worker_extractor.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "core/files.h"
#include "core/positional_io.h"
#include "documents/ascii.h"
#include "documents/source_reader.h"
#include "documents/worker_process.h"
#include "formats/text.h"

namespace gnomon::documents {
namespace {

/// Each extension is followed by a space.
constexpr std::pair<DocumentFormat, std::string_view> kWorkerExtensions[] = {
    {DocumentFormat::kPdf, ".pdf "},
    {DocumentFormat::kDocx, ".docx .docm .dotx .dotm "},
    {DocumentFormat::kPptx, ".pptx .pptm .potx .potm .ppsx .ppsm "},
    {DocumentFormat::kXlsx, ".xlsx .xlsm .xltx .xltm "},
    {DocumentFormat::kOdt, ".odt .ott .ods .ots .odp .otp "},
    {DocumentFormat::kEpub, ".epub "},
    {DocumentFormat::kHtml, ".html .htm .xhtml "},
    {DocumentFormat::kNotebook, ".ipynb "}};

/// Unsupported extensions, by the supported format that replaces them.
constexpr std::pair<std::string_view, std::string_view> kUnsupportedExtensions[] = {
    {".docx", ".doc .dot .rtf .pages .wps "},
    {".xlsx", ".xls .xlt .xlsb .numbers "},
    {".pptx", ".ppt .pps .key "},
    {".pdf", ".xps .oxps .odg .msg "}};

template <class Key, size_t Size>
std::optional<Key> find_by_extension(const std::pair<Key, std::string_view> (&table)[Size],
                                     const std::string& extension) {
  if (extension.empty()) return std::nullopt;
  for (const auto& [key, extensions] : table)
    if (extensions.find(extension + ' ') != extensions.npos) return key;
  return std::nullopt;
}

/// Returns the first bytes of a regular file. A pipe is not read, which would consume them.
std::string read_file_signature(const SourceFile& file) {
  std::string signature(8, '\0');
  if (file.size < signature.size() || file.path == "-" || !is_file(file.path)) return "";
  const Descriptor descriptor = open_source_descriptor(file);
  signature.resize(read_fully(descriptor.get(), file.path, 0, signature.data(), signature.size()));
  return signature;
}

/// Some of these extensions are also used for text files, so the signature must be OLE, ZIP or RTF.
void reject_unsupported_format(const SourceFile& file, const std::string& extension) {
  const auto replacement = find_by_extension(kUnsupportedExtensions, extension);
  if (!replacement) return;
  const std::string signature = read_file_signature(file);
  if (!signature.starts_with(kOleSignature) && !signature.starts_with("PK\3\4") &&
      !signature.starts_with("{\\rtf"))
    return;
  throw_error<FormatError>("{}: the {} format is not supported; convert the file to {}",
                           file.path.native(), extension, *replacement);
}

/// Only a name without an extension, such as "download" or "1706.03762v7", costs a read.
bool is_pdf_without_extension(const SourceFile& file, const std::string& extension) {
  if (extension.size() > 1 && is_lower(extension[1])) return false;
  const std::string signature = read_file_signature(file);
  return signature.starts_with("%PDF-1.") || signature.starts_with("%PDF-2.");
}

/// Web applications export HTML under these extensions.
bool is_html_export(const SourceFile& file, const std::string& extension) {
  if (extension != ".doc" && extension != ".xls") return false;
  const std::string signature = to_lower_ascii(strip_bom(read_file_signature(file)));
  return signature.starts_with("<html") || signature.starts_with("<!doc") ||
         signature.starts_with("<tabl");
}

double read_limit_scale() {
  const char* variable = std::getenv(kLimitScaleVariable);
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty()) return 1;
  double scale = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), end, scale).ptr == end && scale >= 0.01 && scale <= 1000)
    return scale;
  // A FileError, so that a collection keeps the file's documents.
  throw FileError(
      fmt::format("{} = {:?}; expected a number from 0.01 to 1000", kLimitScaleVariable, text),
      std::make_error_code(std::errc::invalid_argument));
}

StructuredText extract_source(const SourceFile& file, DocumentFormat format,
                              const ReadOptions& options) {
  const Descriptor descriptor = open_source_descriptor(file);
  const std::string encoding = options.encoding.value_or("");
  try {
    return extract_in_worker({descriptor.get(), format, encoding, read_limit_scale()},
                             options.stop);
  } catch (const FormatError& error) {
    throw_error<FormatError>("{}: {}", file.path.native(), error.what());
  } catch (const FileError& error) {
    throw FileError(fmt::format("cannot extract {}: {}", file.path.native(), error.what()),
                    error.code());
  }
}

}  // namespace

bool is_binary_document(const std::filesystem::path& path) {
  const auto format = find_by_extension(kWorkerExtensions, get_format_extension(path));
  return format && format != DocumentFormat::kHtml && format != DocumentFormat::kNotebook;
}

std::unique_ptr<Extractor> create_worker_extractor(const SourceFile& file,
                                                   const ReadOptions& options) {
  const std::string extension = get_format_extension(file.path);
  std::optional<DocumentFormat> format = find_by_extension(kWorkerExtensions, extension);
  if (!format) {
    reject_unsupported_format(file, extension);
    if (is_pdf_without_extension(file, extension)) format = DocumentFormat::kPdf;
    if (is_html_export(file, extension)) format = DocumentFormat::kHtml;
  }
  if (!format) return nullptr;
  constexpr size_t kMaxLockFileSize = 512;
  if (file.path.filename().native().starts_with("~$") && file.size <= kMaxLockFileSize)
    throw_error<BinaryFile>("{} is an Office lock file, not a document", file.path.native());

  StructuredText document;
  run_with_timeout(options.timeout, options.stop, [&](const std::stop_token& stop) {
    document = extract_source(file, *format, {.encoding = options.encoding, .stop = stop});
  });
  if (!file.is_explicit && contains_private_key(document.text))
    throw_error<PrivateKeyFile>("{} contains a private key", file.path.native());
  return create_structured_text_extractor(std::move(document), file.size);
}

}  // namespace gnomon::documents
