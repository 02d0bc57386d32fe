#include "documents/git_index.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "core/errors.h"
#include "documents/ascii.h"
#include "documents/git_files.h"

namespace gnomon::documents {
namespace {

namespace fs = std::filesystem;
using IndexEntry = GitIndex::Entry;

constexpr size_t kMaxGitIndexSize = size_t{1} << 30;

/// A bounds-checked cursor over big-endian data.
class GitIndexReader {
 public:
  GitIndexReader(std::string_view bytes, const fs::path& path) : bytes_(bytes), path_(path) {}

  size_t get_remaining_size() const { return bytes_.size(); }

  [[noreturn]] void fail_as_corrupt(std::string_view reason) const {
    throw_error<FormatError>("cannot read the git index {}: {}", path_.native(), reason);
  }

  std::string_view read_bytes(size_t size) {
    if (size > bytes_.size())
      fail_as_corrupt(fmt::format("expected {} more bytes, found {}", size, bytes_.size()));
    const std::string_view result = bytes_.substr(0, size);
    bytes_.remove_prefix(size);
    return result;
  }

  uint64_t read_integer(size_t size) {
    uint64_t value = 0;
    for (const char byte : read_bytes(size)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  /// The offset encoding of gitformat-pack(5): base 128, and each continuation adds one.
  uint64_t read_varint() {
    for (uint64_t value = 0;; ++value) {
      const uint64_t byte = read_integer(1);
      value = value << 7 | (byte & 0x7f);
      if (byte < 0x80) return value;
    }
  }

  std::string_view read_c_string() {
    const std::string_view result = read_bytes(std::min(bytes_.find('\0'), bytes_.size()));
    read_bytes(1);
    return result;
  }

 private:
  std::string_view bytes_;
  const fs::path& path_;
};

IndexEntry read_index_entry(GitIndexReader& reader, uint64_t version, size_t hash_size,
                            std::string_view previous_path) {
  constexpr uint64_t kGitlinkType = 0b1110, kExtendedFlag = 0x4000, kSkipWorktreeFlag = 0x4000;
  const size_t initial_remaining_size = reader.get_remaining_size();
  IndexEntry entry;
  reader.read_bytes(24);  // ctime, mtime, device and inode.
  entry.is_submodule = reader.read_integer(4) >> 12 == kGitlinkType;
  reader.read_bytes(12 + hash_size);  // uid, gid, size and object id.
  if ((reader.read_integer(2) & kExtendedFlag) != 0)
    entry.is_skipped = (reader.read_integer(2) & kSkipWorktreeFlag) != 0;
  if (version == 4) {
    const uint64_t removed_size = reader.read_varint();
    if (removed_size > previous_path.size()) {
      reader.fail_as_corrupt(fmt::format("an entry removes {} bytes from a path of {} bytes",
                                         removed_size, previous_path.size()));
    }
    entry.path = previous_path.substr(0, previous_path.size() - removed_size);
  }
  entry.path += reader.read_c_string();
  // Before version 4, entries are padded to a multiple of 8 bytes.
  if (version < 4)
    reader.read_bytes((8 - (initial_remaining_size - reader.get_remaining_size()) % 8) % 8);
  return entry;
}

struct GitIndexFile {
  std::vector<IndexEntry> entries;
  /// The payload of the split index extension, if there is one.
  std::string link;
};

GitIndexFile parse_index_file(std::string_view content, const fs::path& path, size_t hash_size) {
  GitIndexReader reader(content, path);
  if (reader.read_bytes(4) != "DIRC") reader.fail_as_corrupt("the signature is not DIRC");
  const uint64_t version = reader.read_integer(4);
  if (version < 2 || version > 4)
    reader.fail_as_corrupt(fmt::format("version = {}; expected 2 to 4", version));
  GitIndexFile file;
  for (uint64_t count = reader.read_integer(4); count > 0; --count) {
    const std::string_view previous_path =
        file.entries.empty() ? std::string_view() : file.entries.back().path;
    file.entries.push_back(read_index_entry(reader, version, hash_size, previous_path));
  }
  while (reader.get_remaining_size() != hash_size) {
    const std::string_view signature = reader.read_bytes(4);
    const std::string_view payload = reader.read_bytes(reader.read_integer(4));
    const bool is_optional = is_upper(signature[0]);
    if (signature == "link") {
      file.link = payload;
    } else if (!is_optional && signature != "sdir") {
      reader.fail_as_corrupt(fmt::format("the required extension {:?} is unknown", signature));
    }
  }
  return file;
}

/// Returns the indices of the set bits of an EWAH-compressed bitmap, each below `bit_count`.
std::vector<size_t> read_ewah_bitmap(GitIndexReader& reader, size_t bit_count) {
  std::vector<size_t> indices;
  const auto add_index = [&](size_t index) {
    if (index >= bit_count)
      reader.fail_as_corrupt(fmt::format("a bitmap selects entry {} of {}", index, bit_count));
    indices.push_back(index);
  };
  reader.read_bytes(4);  // The uncompressed size.
  size_t offset = 0;
  uint64_t literal_count = 0;
  for (uint64_t word_count = reader.read_integer(4); word_count > 0; --word_count) {
    const uint64_t word = reader.read_integer(8);
    if (literal_count > 0) {
      --literal_count;
      for (size_t bit = 0; bit < 64; ++bit) {
        if ((word >> bit & 1) != 0) add_index(offset + bit);
      }
      offset += 64;
      continue;
    }
    // From the lowest bit: the run's value (1), its length in words (32), the literal count (31).
    const size_t run_size = 64 * (word >> 1 & 0xffffffff);
    for (size_t bit = 0; (word & 1) != 0 && bit < run_size; ++bit) add_index(offset + bit);
    offset += run_size;
    literal_count = word >> 33;
  }
  reader.read_bytes(4);  // The position of the last run-length word.
  return indices;
}

/// Applies a split index's replacements, deletions and additions to its shared index.
std::vector<IndexEntry> merge_shared_index(GitIndexFile split, const fs::path& path,
                                           size_t hash_size) {
  GitIndexReader link(split.link, path);
  const std::string_view id = link.read_bytes(hash_size);
  if (id.find_first_not_of('\0') == id.npos) return std::move(split.entries);
  const std::span id_bytes(reinterpret_cast<const uint8_t*>(id.data()), id.size());
  const fs::path shared_path =
      path.parent_path() / fmt::format("sharedindex.{:02x}", fmt::join(id_bytes, ""));
  const auto content = read_git_file(shared_path, kMaxGitIndexSize);
  if (!content) link.fail_as_corrupt(fmt::format("{} is missing", shared_path.native()));
  std::vector<IndexEntry> entries = parse_index_file(*content, shared_path, hash_size).entries;

  auto next = split.entries.begin();
  if (link.get_remaining_size() > 0) {
    const std::vector<size_t> deleted_indices = read_ewah_bitmap(link, entries.size());
    for (const size_t index : read_ewah_bitmap(link, entries.size())) {
      if (next == split.entries.end()) link.fail_as_corrupt("a replacement entry is missing");
      if (next->path.empty()) next->path = std::move(entries[index].path);
      entries[index] = std::move(*next++);
    }
    for (const size_t index : deleted_indices) entries[index].path.clear();
    std::erase_if(entries, [](const IndexEntry& entry) { return entry.path.empty(); });
  }
  std::move(next, split.entries.end(), std::back_inserter(entries));
  return entries;
}

}  // namespace

GitIndex::GitIndex(const fs::path& git_directory, size_t hash_size, bool ignore_case)
    : ignore_case_(ignore_case) {
  const fs::path path = git_directory / "index";
  const auto content = read_git_file(path, kMaxGitIndexSize);
  if (!content) return;
  GitIndexFile file = parse_index_file(*content, path, hash_size);
  entries_ = file.link.empty() ? std::move(file.entries)
                               : merge_shared_index(std::move(file), path, hash_size);
  if (ignore_case) {
    for (IndexEntry& entry : entries_) entry.path = to_lower_ascii(entry.path);
  }
  if (!std::ranges::is_sorted(entries_, {}, &Entry::path))
    std::ranges::sort(entries_, {}, &Entry::path);
}

const IndexEntry* GitIndex::find_by_prefix(std::string_view path) const {
  const std::string key = ignore_case_ ? to_lower_ascii(path) : std::string(path);
  const auto entry = std::ranges::lower_bound(entries_, key, {}, &Entry::path);
  return entry != entries_.end() && entry->path.starts_with(key) ? &*entry : nullptr;
}

const IndexEntry* GitIndex::find_entry(std::string_view path) const {
  const IndexEntry* entry = find_by_prefix(path);
  return entry != nullptr && entry->path.size() == path.size() ? entry : nullptr;
}

bool GitIndex::has_submodule(std::string_view path) const {
  const IndexEntry* entry = find_entry(path);
  return entry != nullptr && entry->is_submodule;
}

bool GitIndex::has_entries_under(const std::string& directory) const {
  return find_by_prefix(directory + '/') != nullptr;
}

}  // namespace gnomon::documents
