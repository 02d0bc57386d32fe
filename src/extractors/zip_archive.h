#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

struct zip;
struct zip_file;

namespace gnomon::extractors {

/// A ZIP archive in memory. Member paths are case-insensitive keys, and never reach the file
/// system. All reads count towards one expansion limit, whatever sizes the archive declares.
class ZipArchive {
 public:
  /// Decompresses one member incrementally. The archive must outlive it.
  class Member {
   public:
    Member(ZipArchive& archive, std::string_view path);
    /// Returns the next decompressed bytes, which are empty at the end of the member.
    std::string_view read_chunk();

   private:
    ZipArchive& archive_;
    std::string path_;
    std::unique_ptr<zip_file, int (*)(zip_file*)> file_;
    std::unique_ptr<char[]> buffer_;
  };

  /// `bytes` must outlive this object. `format_name` is used in error messages.
  ZipArchive(std::string_view bytes, std::string_view format_name);

  bool contains(std::string_view path) const;
  std::string read_member(std::string_view path);
  /// The limit on the total of decompressed bytes.
  size_t expansion_limit() const { return expansion_limit_; }
  [[noreturn]] void throw_corrupt(std::string_view cause) const;
  /// Reports a valid archive that holds another type of document.
  [[noreturn]] void throw_wrong_type(std::string_view cause) const;

 private:
  void count_expanded_bytes(size_t size);

  std::string format_name_;
  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::unordered_map<std::string, uint64_t> member_indices_;
  size_t expansion_limit_;
  size_t expanded_size_ = 0;
};

/// Returns a string that is equal for all paths of the same member.
std::string to_member_key(std::string_view path);

/// Returns the member path of the URI `reference` that occurs in the member `base_path`. A ".."
/// segment stops at the archive's root.
std::string resolve_member_path(std::string_view base_path, std::string_view reference);

}  // namespace gnomon::extractors
