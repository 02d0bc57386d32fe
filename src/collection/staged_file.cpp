#include "collection/staged_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "collection/segments.h"
#include "collection/side_files.h"
#include "core/errors.h"
#include "core/files.h"
#include "gnomon/collection.h"

namespace gnomon::collection {
namespace {

namespace fs = std::filesystem;

bool belongs_to_collection(const fs::path& path) {
  constexpr std::string_view kJournalSuffix = "-journal";
  std::string_view name = path.native();
  if (name.ends_with(kJournalSuffix)) name.remove_suffix(kJournalSuffix.size());
  const auto vector_file = parse_vector_file_path(path);
  return has_collection_header(path) || has_collection_header(name) ||
         is_side_file_of_collection(path) ||
         (vector_file && has_collection_header(vector_file->database_path));
}

fs::path resolve_output_path(const fs::path& path, StagedFile::Mode mode) {
  if (path.empty() || path == kTemporaryCollectionPath ||
      path.native().find('\0') != std::string::npos)
    throw_error<InvalidArgument>("path is {:?}; expected a file name", path.native());
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(path), error);
  if (error) throw_file_error("write", path, error);
  const auto status = find_status(target);
  if (status && mode == StagedFile::Mode::kCreate)
    throw_file_error("create", path, std::make_error_code(std::errc::file_exists));
  if (!target.has_filename() || (status && !S_ISREG(status->st_mode)))
    throw_error<InvalidArgument>("cannot write {}: it is not a regular file", path.native());
  if (belongs_to_collection(target))
    throw_error<InvalidArgument>("cannot write {}: it belongs to a collection", path.native());
  return target;
}

void flush_to_disk(const fs::path& path) {
  if (fsync(File(path, O_RDONLY).descriptor()) != 0 && errno != EINVAL)
    throw_file_error("write", path);
}

}  // namespace

StagedFile::StagedFile(const fs::path& target, Mode mode)
    : mode_(mode),
      target_path_(resolve_output_path(target, mode)),
      directory_(target_path_.parent_path()) {}

void StagedFile::commit() const {
  flush_to_disk(staging_path());
  if (renameat2(AT_FDCWD, staging_path().c_str(), AT_FDCWD, target_path_.c_str(),
                mode_ == Mode::kCreate ? RENAME_NOREPLACE : 0) != 0)
    throw_file_error("write", target_path_);
  flush_to_disk(target_path_.parent_path());
}

}  // namespace gnomon::collection
