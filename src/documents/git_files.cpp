#include "documents/git_files.h"

#include "documents/descriptor.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;

std::string read_regular_file(const Descriptor& file, const fs::path& path, size_t max_size) {
  if (!file.is_open()) throw_file_error("read", path);
  const struct stat status = file.get_status(path);
  if (S_ISCHR(status.st_mode)) return {};
  if (!S_ISREG(status.st_mode)) {
    throw FileError(fmt::format("cannot read {}: it is not a regular file", path.native()),
                    std::make_error_code(std::errc::invalid_argument));
  }
  if (std::cmp_greater(status.st_size, max_size)) {
    throw_error<FormatError>("{} is too large: {} bytes exceeds the limit of {} bytes",
                             path.native(), status.st_size, max_size);
  }
  std::string content(status.st_size, '\0');
  for (size_t size = 0; size < content.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(read(file.get(), content.data() + size, content.size() - size));
    if (count < 0) throw_file_error("read", path);
    if (count == 0) content.resize(size);
    size += count;
  }
  return content;
}

}  // namespace

std::optional<std::string> read_git_file(const fs::path& path, size_t max_size) {
  const Descriptor file(AT_FDCWD, path.c_str(), kNonBlockingRead);
  if (!file.is_open() && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  return read_regular_file(file, path, max_size);
}

std::optional<std::string> read_gitignore(int directory, const fs::path& directory_path) {
  const fs::path path = directory_path / ".gitignore";
  const Descriptor file(directory, ".gitignore", kNonBlockingRead | O_NOFOLLOW);
  if (file.is_open() ? S_ISDIR(file.get_status(path).st_mode) : errno == ENOENT || errno == ELOOP)
    return std::nullopt;
  return read_regular_file(file, path, kMaxGitTextSize);
}

}  // namespace gnomon::documents
