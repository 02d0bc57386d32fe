#include "extractors/zip_archive.h"

#include <zip.h>

#include <algorithm>
#include <charconv>
#include <ranges>

#include "core/errors.h"
#include "documents/ascii.h"
#include "extractors/resource_limits.h"

namespace gnomon::extractors {
namespace {

/// An archive may expand to `kBaseExpansionSize` + `kMaxExpansionRatio` * its size, and to at most
/// `kMaxExpansionSize`.
constexpr size_t kBaseExpansionSize = size_t{64} << 20;
constexpr size_t kMaxExpansionRatio = 200;
constexpr size_t kMaxExpansionSize = size_t{512} << 20;
/// Counted for each opened member, which bounds the time for references to tiny members.
constexpr size_t kMemberOverhead = 4096;
constexpr size_t kZipChunkSize = 16384;

std::string decode_percent_escapes(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    uint8_t byte = 0;
    const char* digits = text.data() + i + 1;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

}  // namespace

ZipArchive::ZipArchive(std::string_view bytes, std::string_view format_name)
    : format_name_(format_name),
      archive_(nullptr, zip_discard),
      expansion_limit_(scale_limit(
          std::min(kBaseExpansionSize + kMaxExpansionRatio * bytes.size(), kMaxExpansionSize))) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> error_guard(&error, zip_error_fini);
  zip_source_t* source = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  if (source != nullptr) archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  if (!archive_) {
    zip_source_free(source);
    throw_corrupt(zip_error_strerror(&error));
  }
  // libzip's own case-insensitive lookup is a linear search.
  for (int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index) {
    if (const char* name = zip_get_name(archive_.get(), index, 0))
      member_indices_.emplace(to_member_key(name), index);
  }
}

bool ZipArchive::contains(std::string_view path) const {
  return member_indices_.contains(to_member_key(path));
}

std::string ZipArchive::read_member(std::string_view path) {
  Member member(*this, path);
  std::string content;
  for (std::string_view chunk; !(chunk = member.read_chunk()).empty();) content += chunk;
  return content;
}

void ZipArchive::throw_corrupt(std::string_view cause) const {
  throw_error<FormatError>("corrupt {}: {}", format_name_, cause);
}

void ZipArchive::throw_wrong_type(std::string_view cause) const {
  throw_error<FormatError>("not in {} format: {}", format_name_, cause);
}

void ZipArchive::count_expanded_bytes(size_t size) {
  expanded_size_ += size;
  if (expanded_size_ > expansion_limit_) {
    throw_error<LimitExceeded>("too large: the archive expands past {}",
                               describe_size_limit(expansion_limit_));
  }
}

ZipArchive::Member::Member(ZipArchive& archive, std::string_view path)
    : archive_(archive),
      path_(path),
      file_(nullptr, zip_fclose),
      buffer_(std::make_unique_for_overwrite<char[]>(kZipChunkSize)) {
  const auto entry = archive.member_indices_.find(to_member_key(path));
  if (entry == archive.member_indices_.end())
    archive.throw_corrupt(fmt::format("{:.200} is missing", path));
  archive.count_expanded_bytes(kMemberOverhead + path.size());
  file_.reset(zip_fopen_index(archive.archive_.get(), entry->second, 0));
  if (file_) return;
  zip_error_t* error = zip_get_error(archive.archive_.get());
  const int code = zip_error_code_zip(error);
  if (code == ZIP_ER_NOPASSWD || code == ZIP_ER_ENCRNOTSUPP)
    throw FormatError("encrypted: the archive needs a password");
  archive.throw_corrupt(fmt::format("{}: {}", path, zip_error_strerror(error)));
}

std::string_view ZipArchive::Member::read_chunk() {
  const int64_t size = zip_fread(file_.get(), buffer_.get(), kZipChunkSize);
  if (size < 0)
    archive_.throw_corrupt(fmt::format("{}: {}", path_, zip_file_strerror(file_.get())));
  archive_.count_expanded_bytes(size);
  report_progress(size);
  return {buffer_.get(), static_cast<size_t>(size)};
}

/// OOXML percent-encodes both member names and references, and EPUB only references.
std::string to_member_key(std::string_view path) {
  std::string key = documents::to_lower_ascii(decode_percent_escapes(path));
  std::ranges::replace(key, '\\', '/');
  return key;
}

std::string resolve_member_path(std::string_view base_path, std::string_view reference) {
  const auto get_directory = [](std::string_view path) {
    return path.substr(0, path.rfind('/') == path.npos ? 0 : path.rfind('/'));
  };
  std::string path(reference.starts_with('/') ? "" : get_directory(base_path));
  for (const auto range : std::views::split(reference.substr(0, reference.find('#')), '/')) {
    const std::string_view segment(range.begin(), range.end());
    if (segment == "..") {
      path.resize(get_directory(path).size());
    } else if (!segment.empty() && segment != ".") {
      path.append(path.empty() ? "" : "/").append(segment);
    }
  }
  return path;
}

}  // namespace gnomon::extractors
