#include "collection/id_page.h"

#include <climits>

#include "collection/stored_documents.h"
#include "core/cancellation.h"

namespace gnomon::collection {

IdPage::IdPage(Connection& connection, const std::optional<std::string>& after, size_t limit,
               const std::optional<KeySet>& allowed_keys)
    : connection_(connection),
      min_id_(after ? *after + '\0' : ""),
      limit_(limit),
      allowed_keys_(allowed_keys) {}

bool IdPage::is_past_page(std::string_view id) const {
  return keys_by_id_.size() == limit_ && id > keys_by_id_.rbegin()->first;
}

bool IdPage::add_id(std::string id, RowId key) {
  check_cancellation();
  if (is_past_page(id)) return false;
  if (id < min_id_ || (allowed_keys_ && !allowed_keys_->contains(key))) return true;
  keys_by_id_.emplace_hint(keys_by_id_.end(), std::move(id), key);
  if (keys_by_id_.size() > limit_) keys_by_id_.erase(std::prev(keys_by_id_.end()));
  return true;
}

void IdPage::add_document(RowId key) { add_id(read_document_id(connection_, key), key); }

void IdPage::scan_ids() {
  // A path below `min_id_` has ids above it only if it is a prefix of it.
  const size_t end = min_id_.starts_with('/') ? std::min<size_t>(min_id_.size(), PATH_MAX) : 0;
  for (size_t size = 1; size < end; ++size) {
    if (static_cast<unsigned char>(min_id_[size]) > ':') continue;
    const std::string path = min_id_.substr(0, size);
    if (const auto file = find_file(connection_, path))
      scan_file(*file, path, std::string_view(min_id_).substr(size));
  }
  const std::string base = connection_.get_path_codec().decode_string("./");
  if (min_id_.starts_with(base)) {
    scan_files("./" + min_id_.substr(base.size()), ".0");
  } else if (min_id_ < base) {
    scan_files("./", ".0");
  }
  scan_files(std::max<std::string>(min_id_, "/"), "0");
  auto rows = connection_.database().query(
      "SELECT id, key FROM documents WHERE id >= ? ORDER BY id", {min_id_});
  while (rows.next() && add_id(std::string(rows.get_bytes(0)), rows.get_integer(1))) continue;
}

void IdPage::scan_files(const std::string& lower, std::string_view upper) {
  const PathCodec& codec = connection_.get_path_codec();
  for (auto rows = connection_.database().query(
           "SELECT path, key FROM files WHERE path >= ? AND path < ? ORDER BY path",
           {lower, upper});
       rows.next();) {
    const std::string path = codec.decode_string(rows.get_bytes(0));
    if (is_past_page(path)) return;
    scan_file(rows.get_integer(1), path, "");
  }
}

void IdPage::scan_file(int64_t file, const std::string& path, std::string_view min_suffix) {
  auto rows = connection_.database().query(
      "SELECT id_suffix, key FROM documents INDEXED BY documents_by_derived_id "
      "WHERE id IS NULL AND file = ? AND id_suffix >= ? ORDER BY id_suffix",
      {file, min_suffix});
  while (rows.next() && add_id(path + std::string(rows.get_bytes(0)), rows.get_integer(1)))
    continue;
}

}  // namespace gnomon::collection
