#include "collection/signature_index.h"

#include <algorithm>
#include <unordered_map>

#include "collection/file_signature.h"
#include "core/bytes.h"
#include "formats/record_reader.h"

namespace gnomon::collection {

SignatureIndex::SignatureIndex(Connection& connection, const PathSet& roots,
                               const SkipRecords& skips) {
  const PathCodec& codec = connection.get_path_codec();
  std::unordered_map<std::string, bool> is_record_suffix;
  const auto is_record_file = [&](const std::string& path) {
    const size_t offset = std::min(path.find('.', path.rfind('/') + 2), path.size());
    const auto [entry, is_new] = is_record_suffix.try_emplace(path.substr(offset));
    if (is_new) entry->second = get_record_format(path) != TextReader::Format::kAuto;
    return entry->second;
  };
  for (auto rows = connection.database().query("SELECT key, path, signature FROM files");
       rows.next();) {
    const std::string path = codec.decode_string(rows.get_bytes(1));
    const std::string_view root = find_outermost(roots, path);
    if (root.empty() || roots.contains(path) || skips.contains(path) || is_record_file(path)) {
      unindexed_keys_.push_back(rows.get_integer(0));
    } else {
      entries_.push_back(
          {hash_bytes(rows.get_bytes(2), hash_bytes(path)), rows.get_integer(0), root});
    }
  }
  std::ranges::sort(entries_, {}, &Entry::hash);
  is_matched_ = std::vector<std::atomic<bool>>(entries_.size());
}

bool SignatureIndex::match_file(std::string_view path, const struct stat& status) {
  if (status.st_nlink > 1) return false;
  const uint64_t hash = hash_bytes(format_signature(status), hash_bytes(path));
  const auto entry = std::ranges::lower_bound(entries_, hash, {}, &Entry::hash);
  if (entry == entries_.end() || entry->hash != hash) return false;
  is_matched_[entry - entries_.begin()].store(true, std::memory_order_relaxed);
  return true;
}

StoredFiles SignatureIndex::read_unmatched_files(Connection& connection) const {
  StoredFiles files;
  for (const int64_t key : unindexed_keys_) read_stored_file(connection, key, files);
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (!is_matched_[index]) read_stored_file(connection, entries_[index].key, files);
  }
  return files;
}

size_t SignatureIndex::count_matched_files() const {
  return std::count(is_matched_.begin(), is_matched_.end(), true);
}

PathSet SignatureIndex::list_matched_roots() const {
  PathSet roots;
  for (size_t index = 0; index < entries_.size(); ++index) {
    if (is_matched_[index] && !roots.contains(entries_[index].root))
      roots.emplace(entries_[index].root);
  }
  return roots;
}

}  // namespace gnomon::collection
