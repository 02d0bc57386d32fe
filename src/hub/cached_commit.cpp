#include "hub/cached_commit.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <vector>

#include "core/errors.h"
#include "core/files.h"
#include "formats/json.h"
#include "formats/json_writer.h"

namespace gnomon {

namespace fs = std::filesystem;

namespace {

void try_write_file(const fs::path& path, std::string_view content) try {
  make_directories(path.parent_path());
  AtomicFile file(path);
  file.append(content);
  file.commit();
} catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  // The cache may be read-only.
}

std::string compute_sha256(const File& file) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  if (!context || EVP_DigestInit(context.get(), EVP_sha256()) != 1)
    throw_error<Error>("cannot verify {}: OpenSSL has no SHA-256", file.path().native());
  std::vector<char> buffer(size_t{128} << 10);
  while (const size_t size = file.read(buffer.data(), buffer.size()))
    EVP_DigestUpdate(context.get(), buffer.data(), size);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

/// Reads the file names of a tree listing. Returns nullopt if it is missing, corrupt or of another
/// format version, as huggingface_hub does.
std::optional<std::set<std::string>> read_tree_file(const fs::path& path) try {
  if (!is_file(path)) return std::nullopt;
  const JsonDocument tree = JsonDocument::read(path);
  if (tree["format_version"].number() != 1 || tree["files"].type() != Json::Type::kObject)
    return std::nullopt;
  std::set<std::string> files;
  for (const Json entry : tree["files"]) {
    if (entry.type() != Json::Type::kObject) return std::nullopt;
    files.emplace(entry.key());
  }
  return files.empty() ? std::nullopt : std::optional(std::move(files));
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

bool is_hex_digest(std::string_view text) {
  return text.size() >= 32 && text.size() <= 64 &&
         std::ranges::all_of(text, [](unsigned char c) { return std::isxdigit(c) != 0; });
}

CachedCommit::CachedCommit(fs::path directory, std::string commit)
    : directory_(std::move(directory)), commit_(std::move(commit)) {
  read_listing();
}

std::optional<CachedCommit> CachedCommit::read_ref(const fs::path& directory,
                                                   const std::string& revision) {
  std::string commit;
  std::ifstream(directory / "refs" / revision) >> commit;
  if (!is_hex_digest(commit)) return std::nullopt;
  return CachedCommit(directory, commit);
}

void CachedCommit::read_listing() {
  // snapshot_download writes trees/. gnomon stores its listings separately, since they contain only
  // file names.
  for (const char* subdirectory : {"trees", ".listings"}) {
    if (!listing_) listing_ = read_tree_file(directory_ / subdirectory / (commit_ + ".json"));
  }
}

void CachedCommit::save_listing(std::set<std::string> files) {
  std::string json;
  JsonWriter writer(json, JsonWriter::Style::kSpaced);
  writer.begin_object().write_member("format_version", 1).write_key("files").begin_object();
  for (const std::string& file : files) writer.write_key(file).begin_object().end_object();
  writer.end_object().end_object();
  try_write_file(directory_ / ".listings" / (commit_ + ".json"), json);
  listing_ = std::move(files);
}

void CachedCommit::write_ref(const std::string& revision) const {
  try_write_file(directory_ / "refs" / revision, commit_);
}

void CachedCommit::mark_absent(const std::string& file) const {
  try_write_file(directory_ / ".no_exist" / commit_ / file, "");
}

bool CachedCommit::has_absence_markers() const {
  return directory_exists(directory_ / ".no_exist" / commit_);
}

fs::path CachedCommit::get_path(const fs::path& file) const {
  return directory_ / "snapshots" / commit_ / file;
}

std::optional<fs::path> CachedCommit::find_file(const std::string& file) const {
  const fs::path path = get_path(file);
  if (!is_file(path)) return std::nullopt;
  std::error_code error;
  const fs::path blob = fs::read_symlink(path, error);
  return error || verify_blob(path, blob.filename()) ? std::optional(path) : std::nullopt;
}

CachedCommit::Presence CachedCommit::get_presence(const std::string& file) const {
  std::error_code ignored;
  // A link whose blob was deleted also shows that the file exists.
  if (is_file(get_path(file)) || fs::is_symlink(get_path(file), ignored)) return Presence::kPresent;
  if (listing_) return listing_->contains(file) ? Presence::kPresent : Presence::kAbsent;
  return is_file(directory_ / ".no_exist" / commit_ / file) ? Presence::kAbsent
                                                            : Presence::kUnknown;
}

bool CachedCommit::verify_blob(const fs::path& path, const std::string& etag) const {
  // The etag of a large file is its SHA-256. Small files are not verified, since users edit them.
  if (etag.size() != size_t{2} * SHA256_DIGEST_LENGTH || !is_hex_digest(etag)) return true;
  const File file(path, O_RDONLY);
  std::error_code ignored;
  const std::string signature = fmt::format(
      "{}:{}", file.get_size(), fs::last_write_time(path, ignored).time_since_epoch().count());
  const fs::path marker = directory_ / ".verified" / etag;
  std::string verified_signature;
  std::ifstream(marker) >> verified_signature;
  if (verified_signature == signature) return true;
  if (compute_sha256(file) != etag) return false;
  try_write_file(marker, signature);
  return true;
}

}  // namespace gnomon
