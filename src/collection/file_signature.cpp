#include "collection/file_signature.h"

#include <fmt/compile.h>
#include <sys/stat.h>

#include "collection/moved_files.h"
#include "documents/extractor.h"
#include "documents/source_reader.h"
#include "documents/worker_extractor.h"
#include "formats/record_reader.h"

namespace gnomon::collection {
namespace {

/// Returns the first `count` fields of `signature`.
std::string_view get_signature_prefix(std::string_view signature, size_t count) {
  size_t end = 0;
  for (; count > 0 && end != signature.npos; --count) end = signature.find(' ', end + 1);
  return signature.substr(0, end);
}

/// Detects an edit that preserved the size and the modification time, as `cp -p` can.
bool has_text_changed(const std::filesystem::path& path, std::string_view signature,
                      std::optional<int64_t> content_hash) try {
  struct stat status{};
  if (signature.empty() || lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      signature.ends_with(documents::format_stat_signature(status)) ||
      !is_comparable_text_file(path, status.st_size))
    return false;
  const std::string text = documents::read_text({.path = path, .is_explicit = true});
  return extend_content_hash(std::nullopt, text) != content_hash;
} catch (const Error&) {
  // The file has another encoding, or this user cannot read it.
  return false;
}

}  // namespace

std::string_view get_size_and_mtime(std::string_view signature) {
  return get_signature_prefix(signature.substr(signature.find(' ') + 1), 2);
}

bool has_same_version_and_size(std::string_view left_signature, std::string_view right_signature) {
  return get_signature_prefix(left_signature, 2) == get_signature_prefix(right_signature, 2);
}

std::string format_signature(const documents::SourceFile& file, bool is_complete) {
  return fmt::format(FMT_COMPILE("{} {}"),
                     is_complete && !file.is_recent ? documents::kExtractorVersion : 0,
                     file.stat_signature);
}

std::string format_signature(const struct stat& status) {
  return format_signature({.path = {}, .stat_signature = documents::format_stat_signature(status)},
                          true);
}

bool has_file_changed(const std::filesystem::path& path, std::string_view signature) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return true;
  if (signature.empty()) return false;
  // Moving the file or changing its mode changes only CTIME.
  return get_size_and_mtime(signature) !=
         get_signature_prefix(documents::format_stat_signature(status), 2);
}

bool is_comparable_text_file(const std::filesystem::path& path, size_t size) {
  constexpr size_t kMaxSize = size_t{16} << 20;
  return size <= kMaxSize && get_record_format(path) == TextReader::Format::kAuto &&
         !documents::is_binary_document(path);
}

bool StaleFileCache::is_stale(const std::filesystem::path& path, std::string_view signature,
                              std::optional<int64_t> content_hash) {
  const auto [entry, is_new] = results_.try_emplace(path, false);
  if (is_new)
    entry->second =
        has_file_changed(path, signature) || has_text_changed(path, signature, content_hash);
  return entry->second;
}

}  // namespace gnomon::collection
