#pragma once

#include <map>
#include <optional>
#include <string>

#include "collection/connection.h"
#include "collection/key_set.h"

namespace gnomon::collection {

/// Collects the `limit` lowest document ids above `after`, in byte order.
class IdPage {
 public:
  /// `limit` is at least 1. `allowed_keys` must outlive this object.
  IdPage(Connection& connection, const std::optional<std::string>& after, size_t limit,
         const std::optional<KeySet>& allowed_keys);

  /// Considers one document.
  void add_document(RowId key);
  /// Considers every document. Ids are stored, or derived from absolute or relative paths, so it
  /// merges three ordered scans, each of which stops at the end of the page.
  void scan_ids();

  const std::map<std::string, RowId>& get_keys_by_id() const { return keys_by_id_; }

 private:
  bool is_past_page(std::string_view id) const;
  /// Returns false if `id` is past the page.
  bool add_id(std::string id, RowId key);
  /// `lower` and `upper` are stored paths.
  void scan_files(const std::string& lower, std::string_view upper);
  void scan_file(int64_t file, const std::string& path, std::string_view min_suffix);

  Connection& connection_;
  /// Inclusive.
  std::string min_id_;
  size_t limit_;
  const std::optional<KeySet>& allowed_keys_;
  std::map<std::string, RowId> keys_by_id_;
};

}  // namespace gnomon::collection
