#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>

#include "documents/traversal.h"

/// The column `files.signature` is "VERSION SIZE MTIME CTIME", or empty until a file is first read
/// to its end. VERSION is the extractor's, or 0 if the next `index` must read the file again.
namespace gnomon::collection {

/// For a file that was modified with its size and modification time preserved.
inline constexpr std::string_view kModifiedSignature = "0 0 modified 0";

/// `is_complete` is whether the stored documents are all that the file holds.
std::string format_signature(const documents::SourceFile& file, bool is_complete);
/// Returns the signature of a completely read file that has `status`.
std::string format_signature(const struct stat& status);

/// Returns "SIZE MTIME", or "" for an empty signature.
std::string_view get_size_and_mtime(std::string_view signature);
bool has_same_version_and_size(std::string_view left_signature, std::string_view right_signature);

/// Whether `stat` fails, or the file's size or modification time differs from that in `signature`.
bool has_file_changed(const std::filesystem::path& path, std::string_view signature);

/// Whether the file is one text that can be compared with `files.content_hash` at little cost.
bool is_comparable_text_file(const std::filesystem::path& path, size_t size);

/// Decides whether files have changed since they were read, once per path for the results of one
/// call.
class StaleFileCache {
 public:
  /// As `has_file_changed`, but if only CTIME differs, a text file is compared with `content_hash`.
  bool is_stale(const std::filesystem::path& path, std::string_view signature,
                std::optional<int64_t> content_hash);

 private:
  std::unordered_map<std::string, bool> results_;
};

}  // namespace gnomon::collection
