#include "documents/source_reader.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_as_replaced(const SourceFile& file, std::string_view reason) {
  throw FileError(fmt::format("cannot open {}: {}", file.path.native(), reason),
                  {ESTALE, std::generic_category()});
}

/// Resolves one component at a time, since O_NOFOLLOW applies only to a path's last component.
Descriptor open_parent_directory(const SourceFile& file) {
  Descriptor directory(AT_FDCWD, "/", O_PATH | O_DIRECTORY);
  for (const fs::path& name : file.parent->canonical_path.relative_path()) {
    if (!directory.is_open()) break;
    directory = Descriptor(directory.get(), name.c_str(), O_PATH | O_DIRECTORY | O_NOFOLLOW);
  }
  if (!directory.is_open()) throw_file_error("open", file.path);
  const struct stat status = directory.get_status(file.path);
  if (status.st_dev != file.parent->device || status.st_ino != file.parent->inode)
    fail_as_replaced(file, "its directory was replaced after it was listed");
  return directory;
}

void check_document_size(const SourceFile& file, size_t size) {
  if (size <= kMaxDocumentSize) return;
  throw_error<FormatError>(
      "{} is too large: {} bytes exceeds the limit of {} bytes for one document",
      file.path.native(), size, kMaxDocumentSize);
}

}  // namespace

Descriptor open_source_descriptor(const SourceFile& file) {
  if (file.is_explicit) {
    Descriptor descriptor = file.path == "-" ? Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                                             : Descriptor(AT_FDCWD, file.path.c_str(), O_RDONLY);
    if (!descriptor.is_open()) throw_file_error("open", file.path);
    return descriptor;
  }
  const Descriptor directory = open_parent_directory(file);
  Descriptor descriptor(directory.get(), file.path.filename().c_str(),
                        kNonBlockingRead | O_NOFOLLOW);
  if (!descriptor.is_open() && errno == ELOOP)
    fail_as_replaced(file, "it was replaced by a symlink after it was listed");
  if (!descriptor.is_open()) throw_file_error("open", file.path);
  if (!S_ISREG(descriptor.get_status(file.path).st_mode))
    fail_as_replaced(file, "it is no longer a regular file");
  return descriptor;
}

std::unique_ptr<TextStream> open_source(const SourceFile& file,
                                        const std::optional<std::string>& encoding) {
  TextStreamOptions options{
      .encoding = encoding, .max_line_size = kMaxDocumentSize, .allows_nul_runs = true};
  return std::make_unique<TextStream>(open_source_descriptor(file).release(), file.path,
                                      std::move(options));
}

std::string read_text(const SourceFile& file, const std::optional<std::string>& encoding) {
  // An archive would be rejected anyway, but possibly for its expansion instead of as binary.
  if (const std::string extension = get_format_extension(file.path);
      extension == ".tar" || extension == ".tgz")
    throw_error<BinaryFile>("{} is binary, not text: it is a tar archive", file.path.native());
  // Opened before the size check, so that a large video or archive is reported as binary.
  const auto lines = open_source(file, encoding);
  check_document_size(file, file.size);
  std::string text;
  text.reserve(file.size + 1);
  while (const auto line = lines->read_line()) {
    // A pipe, a compressed file or a growing file can exceed `file.size`.
    check_document_size(file, text.size() + line->size());
    // Repeated doubling could allocate three times the limit.
    if (text.capacity() < kMaxDocumentSize / 2 && text.size() + line->size() >= text.capacity() &&
        text.size() > kMaxDocumentSize / 8)
      text.reserve(kMaxDocumentSize + 1);
    text.append(*line).push_back('\n');
  }
  reject_private_key(file, text);
  return text;
}

void reject_private_key(const SourceFile& file, std::string_view text) {
  if (!file.is_explicit && contains_private_key(text))
    throw_error<PrivateKeyFile>("{} contains a private key", file.path.native());
}

}  // namespace gnomon::documents
